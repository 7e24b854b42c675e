"""Random documents, with a random gap between every two tokens."""

import random
import re

import pytest

from ctrlflow.definitions.diagnostics import Report
from ctrlflow.definitions.limits import Limits
from ctrlflow.definitions.xnl.formatting.formatter import format_xnl
from ctrlflow.definitions.xnl.formatting.meaning import meaning_of
from ctrlflow.definitions.xnl.parser import parse

NAMES = ["a", "end", "true", "x-", "東京", "a_rather_long_name_that_soon_fills_a_line"]
LITERALS = [
    "0",
    "-1.50",
    "1e3",
    "null",
    "a.b",
    '""',
    "'\"'",
    '"\\"]>"',
    '"a\n\n  b "',
    '"<!-- no -->"',
    f'"{"y" * 70}"',
]
SPACES = [" ", " ", " ", " ", "\t ", "\n", "\n    ", " \n\n\n ", "\u00a0"]
LINES = ["", " ", "\t", "    ", "a", "  b ", "\t <c>", "<!-- no -->", "\u00a0"]


class Writer:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.talkative = self.random.choice([0, 0.02, 0.1, 0.4])
        self.spaces = self.random.choice([SPACES, [" "], [" "] * 9 + ["\n"]])
        self.comments = []

    def document(self):
        tokens = [token for _ in range(self.random.choice([1, 1, 1, 2])) for token in self.element("A", 4)]
        return "".join(self.gap() + token for token in [*tokens, ""])

    def gap(self):
        gap = self.random.choice(self.spaces)
        while self.random.random() < self.talkative:
            words = self.random.choice(["", '"', "]> --", "two\n   lines", "z" * 60])
            self.comments.append(f"<!--{len(self.comments)} {words} -->")
            gap = gap[: self.random.choice([0, 9])] if "<" not in gap else gap
            gap += self.comments[-1] + self.random.choice(["", *self.spaces])
        return gap

    def some(self, most):
        return range(self.random.choice([0, 1, 1, most]))

    def element(self, tag, depth):
        yield f"<{tag}"
        if depth and self.random.random() < 0.2:
            yield from ("(", "<Wrapper", *self.list(depth - 1), ">", ")", ">")
            return
        if self.random.random() < 0.5:
            yield f"#{self.random.choice(NAMES)}"
        if self.random.random() < 0.3:
            yield from self.pairs(depth)
        if self.random.random() < 0.15:
            yield from self.map(depth) if self.random.random() < 0.5 else ()
            lines = self.random.choices(LINES, k=self.random.randint(1, 4))
            yield "?M>" + "\n".join(lines) + "</?M>"
            return
        for section in self.random.sample([self.map, self.children, self.list], self.random.randint(0, 3)):
            yield from section(depth)
        yield ">"

    def pairs(self, depth):
        for index in self.some(3):
            key = f"{self.random.choice(NAMES)}{index}"
            yield from (self.random.choice([key, key, key, f'"{key} ="', f"'{key}\n'"]), "=")
            yield from self.value(depth)

    def map(self, depth):
        return ["{", *self.pairs(depth), "}"]

    def children(self, depth):
        children = [self.element(f"C{index}", depth - 1) for index in self.some(2) if depth]
        return ["(", *(token for child in children for token in child), ")"]

    def list(self, depth):
        if self.random.random() < 0.1:
            return ["[", *(str(10**index) for index in range(self.random.randint(2, 20))), "]"]
        return ["[", *(token for _ in self.some(3) for token in self.value(depth)), "]"]

    def value(self, depth):
        if not depth or self.random.random() < 0.4:
            return [self.random.choice(LITERALS)]
        return self.random.choice([self.map, self.list, self.statement, self.statement])(depth - 1)

    def statement(self, depth):
        return self.element("B", depth)


def meaning(content):
    return [meaning_of(element) for element in parse("f.xnl", content, Limits(), Report())]


@pytest.mark.parametrize("seeds", [range(first, first + 100) for first in (0, 100, 200)], ids=str)
def test_formatting_is_idempotent_and_keeps_the_meaning_and_the_comments(seeds):
    for seed in seeds:
        writer, report = Writer(seed), Report()
        given = writer.document().encode()
        once = format_xnl("f.xnl", given, Limits(), report)
        assert report.diagnostics == [], seed
        assert format_xnl("f.xnl", once, Limits(), report).decode() == once.decode(), seed
        assert meaning(once) == meaning(given), seed
        assert re.findall(r"<!--\d.*?-->", once.decode(), re.DOTALL) == writer.comments, seed
