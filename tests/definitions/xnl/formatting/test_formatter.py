from pathlib import Path

import pytest

from ctrlflow.definitions.diagnostics import Report
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.xnl.formatting import formatter
from ctrlflow.definitions.xnl.formatting.formatter import format_xnl

EXAMPLES = Path(__file__).parents[4] / "examples"
LONG = "x" * 60


def formatted(text):
    report = Report()
    once = format_xnl("f.xnl", text.encode(), Limits(), report)
    assert report.diagnostics == []
    assert format_xnl("f.xnl", once, Limits(), report) == once
    return once.decode()


def refusals(text, **limits):
    report = Report()
    assert format_xnl("f.xnl", text.encode(), Limits(**limits), report) is None
    return [(each.code, each.line, each.column) for each in report.diagnostics]


LAYOUTS = {
    "an empty file": (" \n\n", ""),
    "spaces": (
        "<A  #a\nv = 1{x=[ 1\t2 ]y={}z=[{a=b}]} >",
        "<A #a v=1 { x = [1 2] y = {} z = [{ a = b }] }>\n",
    ),
    "the order of sections, and empty ones": ("<A[ ]( ){\n}>", "<A [] () {}>\n"),
    "literals as written": (
        """<A{'a b'='\\u00e9"' n=+1.50E3 "k"=a.b}>""",
        """<A { 'a b' = '\\u00e9"' n = +1.50E3 "k" = a.b }>\n""",
    ),
    "a statement a line": ("<A [<B [<C><D>]>]>", "<A [\n  <B [\n    <C>\n    <D>\n  ]>\n]>\n"),
    "a lone element where its author put it": (
        "<A [<B[<C>]><B[\n<C>]>]>",
        "<A [\n  <B [ <C> ]>\n  <B [\n    <C>\n  ]>\n]>\n",
    ),
    "a wrapper": (
        "<A [<If (\n<Branches [<B><C>]>\n)>]>",
        "<A [\n  <If ( <Branches [\n    <B>\n    <C>\n  ]> )>\n]>\n",
    ),
    "a child before a body": (
        "<A [<Ensure (<OnFault [<B><C>]>) [<D>]>]>",
        "<A [\n  <Ensure (\n    <OnFault [\n      <B>\n      <C>\n    ]>\n  ) [ <D> ]>\n]>\n",
    ),
    "blank lines": (
        "\n\n<A {\n\na=1\n\n\n \nb=2\n\n} [\n\n<B>\n\n\n<C>\n\n]>\n\n\n",
        "<A {\n  a = 1\n\n  b = 2\n} [\n  <B>\n\n  <C>\n]>\n",
    ),
    "only what is too long is broken": (
        f"<A {{ a = {{ b = {LONG} }} c = [{LONG} {LONG}] }}>",
        f"<A {{\n  a = {{ b = {LONG} }}\n  c = [\n    {LONG}\n    {LONG}\n  ]\n}}>\n",
    ),
    "numbers fill their lines": (
        f"<A [{'1000 ' * 25}]>",
        f"<A [\n {' 1000' * 21}\n {' 1000' * 4}\n]>\n",
    ),
    "wide characters": (f"<A {{ a = {'東' * 50} }}>", f"<A {{\n  a = {'東' * 50}\n}}>\n"),
    "a string of several lines": ('<A {a="x \n\n\n\t y"}>', '<A {\n  a = "x \n\n\n\t y"\n}>\n'),
    "text moves with its element": (
        "<A [\n\t\t<t ?M> \n\t\t\tone </?>\n\n\t\t  \n\ttwo\n\t\t</?M>]>",
        "<A [\n  <t ?M>\n  \tone </?>\n\n    \n  two\n  </?M>\n]>\n",
    ),
    "text that cannot move": (
        "<A [<t?> a\n    b\n    </?><t?>\n     c</?><t?> d </?>]>",
        "<A [\n  <t ?> a\n    b\n    </?>\n  <t ?>\n     c</?>\n  <t ?> d </?>\n]>\n",
    ),
    "comments alone": ("  <!-- a --><!-- b -->\n\n\n<!--c-->", "<!-- a --> <!-- b -->\n\n<!--c-->\n"),
    "comments around the root": (
        "<!-- a\n   b -->\n\n<A><!-- c -->\n<!-- d -->",
        "<!-- a\n   b -->\n\n<A> <!-- c -->\n<!-- d -->\n",
    ),
    "comments in a body": (
        "<A [<!--a-->\n\n<!--b-->\n<B>   <!--c-->\n\n<!--d--><C>\n<!--e-->\n\n]>",
        "<A [ <!--a-->\n  <!--b-->\n  <B> <!--c-->\n\n  <!--d--> <C>\n  <!--e-->\n]>\n",
    ),
    "comments within a line": (
        "<A<!--a-->#a v=<!--b-->1{k<!--c-->=<!--d-->[<!--e-->]}<!--f-->>",
        "<A <!--a--> #a v= <!--b--> 1 { k <!--c--> = <!--d--> [ <!--e--> ] } <!--f--> >\n",
    ),
    "comments that end lines": (
        "<A v=1 <!--a-->\nw=2 {k = <!--b-->\n1 <!--c-->\n}>",
        "<A v=1 <!--a-->\n  w=2 {\n  k = <!--b-->\n    1 <!--c-->\n}>\n",
    ),
    "what only looks like a comment": (
        '<A {a="<!--"b="-->"}?><!--  --></?>',
        '<A { a = "<!--" b = "-->" } ?><!--  --></?>\n',
    ),
    "a BOM and CRLF": (
        '\ufeff<A [\r\n<B {s="a\r\nb"}>]>',
        '\ufeff<A [\r\n  <B {\r\n    s = "a\r\nb"\r\n  }>\r\n]>\r\n',
    ),
    "the commonest line end": ("<A [\r<B>\r<C>\n]>", "<A [\r  <B>\r  <C>\r]>\r"),
}


@pytest.mark.parametrize(("given", "expected"), LAYOUTS.values(), ids=LAYOUTS)
def test_layout(given, expected):
    assert formatted(given) == expected


@pytest.mark.parametrize("tail", [">", " [\n  <B>\n]>"])
def test_a_line_may_have_110_columns_and_no_more(tail):
    def lines(width):
        room = width - len('<A { a = "" }' + tail.split("\n")[0])
        return formatted(f'<A {{ a = "{"x" * room}" }}{tail}').splitlines()

    assert (len(lines(110)[0]), lines(111)[0]) == (110, "<A {")


@pytest.mark.parametrize("name", ["order/manifest.xnl", "expense/manifest.xnl", "expense/task.space.xnl"])
def test_the_examples_are_in_its_style(name):
    text = (EXAMPLES / name).read_text("utf-8")
    assert formatted("\n".join(line.strip() for line in text.splitlines())) == text


def test_a_file_with_mistakes_is_refused_with_their_places():
    assert refusals("<A [\n<B>") == [("parse-error", 1, 4)]
    assert refusals("<A [1, 2]>") == [("parse-error", 1, 6)]
    assert refusals("<A { a = 1 a = 2 }>") == [("duplicate-key", 1, 12)]


def test_it_makes_no_file_that_is_too_large_to_be_read():
    assert refusals("<A[<B><C>]>", max_xnl_bytes=12) == [("file-too-large", 1, 1)]


def test_it_follows_the_deepest_nesting_that_is_allowed():
    assert formatted("<A { a = " * 99 + "<B>" + "}>" * 99).count("<A") == 99
    assert refusals("<A [" * 2000 + "]>" * 2000, max_xnl_depth=5000) == [("nesting-too-deep", 1, 1)]


@pytest.mark.parametrize(
    "wrong",
    ["<A { a = 1.0 b = x }>", "<A { a = true b = x }>", '<A { a = 1 b = "x" }>', "<A { b = x a = 1 }>", "<A"],
)
def test_a_printer_that_changes_the_meaning_is_caught(monkeypatch, wrong):
    monkeypatch.setattr(formatter, "print_file", lambda *_: wrong)
    assert refusals("<A {a=1 b=x}>") == [("internal-error", 1, 1)]
