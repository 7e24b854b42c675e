"""JSON as people, shells and Windows write it."""

import pytest

from ctrlflow.definitions.errors import CtrlflowError
from ctrlflow.definitions.json_text import parse_json


@pytest.mark.parametrize("bom", ["", "\ufeff"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_a_bom_and_line_ends_change_nothing_in_bytes_or_in_text(bom, line_end):
    text = bom + '{\n\t"név": "東京\\r\\n",\n\t"n": 123456789012345678901234567890\n}\n'.replace(
        "\n", line_end
    )
    expected = {"név": "東京\r\n", "n": 123456789012345678901234567890}
    assert parse_json(text, "It") == parse_json(text.encode(), "It") == expected


def test_a_key_may_come_again_in_another_object_or_within_a_string():
    text = r'{"a": {"a": 1}, "b": [{"a": "\u003a"}, {"a": "\\u003a \"a\": 1"}]}'
    assert parse_json(text, "It") == {"a": {"a": 1}, "b": [{"a": ":"}, {"a": '\\u003a "a": 1'}]}


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ('{"cents": 1,\n ‸"cents": 2}', "the key 'cents' is repeated"),
        (r'[{"a": {"b": 1}, ‸"\u0061": "\u003a"}]', "the key 'a' is repeated"),
        ("‸", "it is empty"),
        ("{‸cents:1}", "cents is not in double quotes"),
        ("‸'{cents:1}'", "cmd.exe"),
        ("{‸'a': 1}", "single quote"),
        (r"{‸\"a\": 1}", "a backslash is outside"),
        ('{"é": ‸“b”}', "typographic quote"),
        ('{"a": [1‸,\n]}', "Remove that comma"),
        ('{"a": 1\n‸"b": 2}', "a comma or a closing bracket is missing"),
        ('{"a" ‸= 1}', "a colon is missing"),
        ('{"a":‸\u00a01}', "U+00A0 NO-BREAK SPACE"),
        ('{"a"‸：1}', "FULLWIDTH COLON"),
        ('{‸// note\n"a": 1}', "comment"),
        ("‸```json\n{}\n```", "Markdown fence"),
        ("[‸True]", "Write true"),
        ("[‸None]", "Write null"),
        ("[1, ‸NaN]", "NaN is no JSON number"),
        ("[‸-Infinity]", "no JSON number"),
        ("[‸1e999]", "too large"),
        pytest.param(f"[‸{'9' * 5000}]", "too large", id="long number"),
        ("[0‸07]", "a number is malformed"),
        ("[1, ‸, 2]", "in place of a value"),
        (r'"C:‸\data"', "Write \\\\ for a backslash"),
        (r'[‸"\ud83d"]', "half of a surrogate pair"),
        ('"one‸\ntwo"', "line break"),
        ('{"a": ‸"b}', "never closed"),
        ('{"a": [1‸', "ends too soon"),
        ("{}\n‸{}", "more follows"),
        ("{}\n‸\x1a", "Ctrl-Z"),
        ("{}‸\0", "NUL"),
    ],
)
def test_a_mistake_is_placed_and_says_what_to_write(text, advice):
    before = text.partition("‸")[0].split("\n")
    with pytest.raises(CtrlflowError) as caught:
        parse_json(text.replace("‸", "").replace("\n", "\r\n").encode(), "It")
    assert caught.value.code == "invalid-json"
    assert f"(line {len(before)}, column {len(before[-1]) + 1})" in caught.value.message
    assert advice in caught.value.message


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le", "utf-16-be"])
def test_another_encoding_is_named_as_the_cause(encoding):
    with pytest.raises(CtrlflowError, match=r"UTF-16.* Save it as UTF-8"):
        parse_json('{"a": "e"}'.replace("e", "é" if encoding == "cp1252" else "e").encode(encoding), "It")


def test_an_argument_is_read_as_the_bytes_that_were_typed_whatever_the_locale():
    assert parse_json('"é"'.encode().decode("ascii", "surrogateescape"), "It") == "é"
    with pytest.raises(CtrlflowError, match="the byte 0xE9"):
        parse_json('"é"'.encode("cp1252").decode("utf-8", "surrogateescape"), "It")


@pytest.mark.parametrize("depth", [601, 900, 100_000])
def test_what_could_be_decoded_but_not_handled_is_too_deep(depth):
    assert parse_json(f'["{"[" * depth}"]', "It") == ["[" * depth]
    with pytest.raises(CtrlflowError, match="nested too deep"):
        parse_json("[" * depth + "]" * depth, "It")
