import pytest

from ctrlflow.definitions.diagnostics import Report
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.xnl.parser import parse
from ctrlflow.definitions.xnl.tree import Element, List, Map, Word
from tests.support.xnl import MARK


def read(content, **limits):
    report = Report()
    content = content.encode() if isinstance(content, str) else content
    return parse("f.xnl", content, Limits(**limits), report), report.diagnostics


def element(content):
    elements, diagnostics = read(content)
    assert [each for each in diagnostics if each.code != "lost-backslash"] == []
    return elements[0]


def plain(node):
    match node:
        case List():
            return [plain(item) for item in node.items]
        case Map():
            return {key: plain(pair.value) for key, pair in node.pairs.items()}
        case Word():
            return ("word", node.text)
        case Element():
            return ("element", node.tag)
    return node.value


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (r'"\n\t\r\b\f\\\"\/\q\é"', '\n\t\r\b\f\\"/qé'),
        (r"'it\'s \u00e9 \ud83d\uDE00 \\u12'", "it's é 😀 \\u12"),
        ('"two\nlines"', "two\nlines"),
        ('"<!-- a, b: </c> -->"', "<!-- a, b: </c> -->"),
        ('""', ""),
        ("-12", -12),
        ("+7", 7),
        ("123456789012345678901234567890", 123456789012345678901234567890),
        ("1.5", 1.5),
        ("-2.5E-2", -0.025),
        ("1e3", 1000.0),
        ("true", True),
        ("false", False),
        ("null", None),
        ("nullable", ("word", "nullable")),
        ("a.b-c_1", ("word", "a.b-c_1")),
        ("[1 [] {} 'a' <B>]", [1, [], {}, "a", ("element", "B")]),
        ('{ a=1 "b c" = { true = 2 } }', {"a": 1, "b c": {"true": 2}}),
    ],
)
def test_values(text, expected):
    value = plain(element(f"<A {{ v = {text} }}>").attributes["v"].value)
    assert (value, type(value)) == (expected, type(expected))


@pytest.mark.parametrize("sections", ["{ a = 1 } ( <C> ) [ 2 ]", "[2](<C>){a=1}", "(<C>)<!-- > -->[2]{a=1}"])
def test_sections_come_in_any_order(sections):
    root = element(f"<A.B #x.y m={{ k = 1 }} n=[3] {sections}>")
    assert (root.tag, root.id) == ("A.B", "x.y")
    assert {key: plain(pair.value) for key, pair in root.metadata.items()} == {"m": {"k": 1}, "n": [3]}
    assert (list(root.attributes), list(root.children), plain(root.body[0])) == (["a"], ["C"], 2)


@pytest.mark.parametrize("name", ["订单", "заказ-1", "हिन्दी", "ที่นี่", "می\u200cخواهم", "cafe\u0301", "_a.ß"])
def test_names_in_any_script(name):
    root = element(f"<{name} #{name}\u3000>")
    assert (root.tag, root.id) == (name, name)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("<t ?>a, <b> \\n</?>", "a, <b> \\n"),
        ("<t ?></?>", ""),
        ("<t #i { a = 1 } ?END>holds </?> too</?END>", "holds </?> too"),
        ("<t ?>\n    one\n      two\n\n  three\n    </?>", "one\n  two\n\nthree\n"),
    ],
)
def test_text_elements(text, expected):
    assert element(text).text == expected


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_bom_and_line_ends_change_nothing(bom, line_end):
    root = element(bom + '<A {\n\tv = "é\nb" w = 1\n}>\n'.replace("\n", line_end))
    assert plain(root.attributes["v"].value) == "é\nb"
    assert [(node.line, node.column) for node in (root, *root.attributes.values())] == [
        (1, 1),
        (2, 2),
        (3, 4),
    ]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("<A [1‸, 2]>", "no commas"),
        ("<A [甲‸，乙]>", "no commas"),
        ('<A { "a"‸: 1 }>', "key = value"),
        ("<A { a = 1‸; }>", "no semicolons"),
        ("<A { src = vfs‸://./a.py#f }>", "in quotes"),
        ("<A>\n‸</A>", "no closing tags"),
        ("<A ‸/>", "> alone"),
        ('‸<?xml version="1.0"?><A>', "no declarations"),
        ("‸< A>", "straight after"),
        ("<A ‸#1st>", "letter or _"),
        ("‸// note\n<A>", "<!--"),
        ("‸# note\n<A>", "<!--"),
        ("<A { a = ‸“b” }>", "straight"),
        ("<A #a‸😀>", "U+1F600"),
        ('<A { a = ‸"b }>', "never closed"),
        ('<A { a = ‸"b\n c = "vfs://d" }>', "closing quote"),
        ('<A { a = ‸"say "hi" now" }>', "closing quote"),
        ('<A a="1"b="2" [\n1‸, 2]>', "no commas"),
        ("<A> ‸<!-- note", "-->"),
        ("<A ‸?X>text</?Y>", "</?MARK>"),
        ("<A ‸[\n<B>", "Add its ]"),
        ("‸<A {}", "Add its >"),
        ("<A { a = 1 ‸>", "Close that with }"),
        ("<A [\n<B {}\n‸]>", "<B from line 2"),
        ("<A { ‸a 1 }>", "not followed by ="),
        ("<A { a = ‸}>", "not by a value"),
        ("<A ( ‸1 )>", "Only elements"),
        ("<A [ a ‸= 1 ]>", "pairs in {}"),
        ("<A> ‸more", "outside every element"),
        ("<A {} ‸{}>", "second {"),
        ("‸<A [] ?>text</?>", "text element"),
        ("<A { ‸a.b = 1 }>", '"a.b"'),
        ("<A [‸5s]>", "no unit"),
        ("<A [‸1.0.0]>", "not a number"),
        ("<A [‸1e999]>", "too large"),
        pytest.param(f"<A [‸{'9' * 5000}]>", "longer than", id="long number"),
        (r'<A ["a‸\ud83d"]>', "surrogate"),
        (r'<A ["‸\ude00\ud83d"]>', "surrogate"),
        (r'<A ["C:‸\users"]>', "four hexadecimal"),
    ],
)
def test_a_mistake_is_placed_and_says_what_to_write(text, advice):
    before = text[: text.index(MARK)].split("\n")
    _, [diagnostic] = read(text.replace(MARK, ""))
    assert diagnostic.code == "parse-error"
    assert (diagnostic.line, diagnostic.column) == (len(before), len(before[-1]) + 1)
    assert advice in diagnostic.as_json()["message"]


def test_reading_goes_on_past_commas_and_bad_literals():
    [root], diagnostics = read("<A [1, 2,\n 1e999, 4]>")
    assert sorted((d.line, d.column) for d in diagnostics) == [(1, 6), (1, 9), (2, 2), (2, 7)]
    assert len(root.body) == 4


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_another_encoding_is_named_as_the_cause(encoding):
    elements, [diagnostic] = read('<A {\n a = "é" }>'.encode(encoding))
    assert elements is None
    assert diagnostic.remedy == "Save it as UTF-8."


def test_a_bad_byte_is_placed_in_characters():
    _, [diagnostic] = read('\ufeff<A {\r\n a = "é'.encode() + b'\xff" }>')
    assert (diagnostic.line, diagnostic.column) == (2, 8)


@pytest.mark.parametrize(("opener", "closer"), [("<A [", "]>"), ("<A (", ")>"), ("[", "]"), ("<A a=", ">")])
def test_nesting_is_refused_just_past_the_limit(opener, closer):
    def nested(depth):
        return f"<Root [{opener * (depth - 2)}<Leaf>{closer * (depth - 2)}]>"

    assert read(nested(100))[1] == []
    for depth in (101, 100_000):
        assert [d.code for d in read(nested(depth))[1]] == ["nesting-too-deep"]


def test_size_is_refused_just_past_the_limit():
    assert read("<A>", max_xnl_bytes=3)[1] == []
    _, [diagnostic] = read("<A> ", max_xnl_bytes=3)
    assert diagnostic.code == "file-too-large"
    assert "CTRLFLOW_MAX_XNL_BYTES" in diagnostic.remedy
