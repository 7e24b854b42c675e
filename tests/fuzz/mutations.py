"""Changes XNL and JSON by whole tokens, since few changes of bytes get past the parser."""

import re
from random import Random

_TOKEN = re.compile(rb'"(?:[^"\\\n]|\\.)*"|[<#]?[\w.+-]+|\s+|.', re.DOTALL)
_OPENERS, _CLOSERS = b"<[{(", b">]})"
_NUMBERS = (0, -1, 0.5, 1e308, 1e-320, 2**31, 2**53, 2**63, 2**64, -(2**63) - 1, 10**400)
_WORDS = ("null", "true", '""', '" "', "[]", "{}", "[[]]", "[null]", "[{}]")
_DEEP = ["[" * depth + "]" * depth for depth in (150, 590, 950)]
_VALUES = [str(value).encode() for value in (*_NUMBERS, *_WORDS, *_DEEP)]
_IN_TEXT = [
    text.encode()
    for text in (
        *(r"\u0000", r"\ud800", r"\n", r"\\", "\u0301", "²", "٣", "İ", "ß", "\u2028", "😀", "%FF", "%00"),
        *"./#*>:@ -0",
        *("..", "/0", "/-1", "**", "9" * 30, "9" * 5000, "x" * 300, "é" * 5000),
    )
]


class Mutator:
    def __init__(self, seeds, mutate_bytes):
        self._seeds = [_TOKEN.findall(seed) for seed in seeds]
        self._mutate_bytes = mutate_bytes

    def __call__(self, data, most, seed):
        random, tokens = Random(seed), _TOKEN.findall(data)
        if random.random() < 0.25 or not (piece := _pick(tokens, random)):
            return self._mutate_bytes(data, most)
        own, donor = b"".join(tokens[piece]), random.choice([tokens, *random.choices(self._seeds, k=2)])
        match random.randrange(8):
            case 0 | 1:
                new = random.choice(_VALUES)
            case 2 | 3:
                at = random.choice([1, len(own) - 1, random.randint(0, len(own))])
                new = own[:at] + random.choice(_IN_TEXT) + own[at:]
            case 4:
                new = random.choice([b"", own + b" " + own, b"[" + own + b"]"])
            case _:
                like = own[:1] if own[:1] in b'<#"[{(' and random.random() < 0.8 else b""
                new = b"".join(donor[_pick(donor, random, like) or slice(0)])
                new += random.choice([b"", b" " + own]) if like == b"<" else b""
        tokens[piece] = [new]
        return b"".join(tokens)[:most]


def _pick(tokens, random, like=b""):
    """A word, a string, or all from an opening bracket to its closing one."""
    starts = [
        at
        for at, token in enumerate(tokens)
        if token.startswith(like) and (token[:1] in b'<#"[{(' or token[:1].isalnum())
    ]
    if not starts:
        return None
    start, depth = random.choice(starts), 0
    for end in range(start, len(tokens)):
        depth += (tokens[end][0] in _OPENERS) - (tokens[end][0] in _CLOSERS)
        if depth <= 0:
            break
    return slice(start, end + 1)
