"""The words by which entities and documents are found."""

import re
import unicodedata
from collections.abc import Iterator

MOST_WORDS = 10_000  # each is a row, and they are written in one commit
_LONGEST = 40
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u1049\u1780-\u17d3"  # Thai, Lao, Burmese, Khmer
    "\u3040-\u30ff\u3400-\u9fff\U00020000-\U000323af\uac00-\ud7af"  # Japanese, Chinese, Korean
)
# To Python, the vowel signs of India's scripts are no letters.
_WORD = re.compile(rf"([{_UNSPACED}]+)|(?:(?![{_UNSPACED}_])[\w\u0900-\u0963\u0966-\u0dff])+")
# With the vowel marks of Hebrew and Arabic, which most writers leave out.
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05bd\u05bf\u05c1\u05c2\u05c7\u0640\u064b-\u065f\u0670]")


def words_of(data: object, most: int = MOST_WORDS) -> dict[str, None]:
    """The first of its strings and numbers, once each and in order, whatever their case and accents."""
    words: dict[str, None] = {}
    for text in _texts(data):
        for word in _split(text):
            words[word] = None
            if len(words) == most:
                return words
    return words


def _texts(data: object) -> Iterator[str]:
    if isinstance(data, dict | list | tuple):
        for member in data.values() if isinstance(data, dict) else data:
            yield from _texts(member)
    elif data is not None and not isinstance(data, bool):
        yield str(data)


def _split(text: str) -> Iterator[str]:
    plain = unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text).casefold()))
    for found in _WORD.finditer(plain):
        if unspaced := found[1]:  # any character or pair of them may be a word
            yield from (unspaced[start : start + 2] for start in range(len(unspaced) - 1))
            yield from unspaced
        else:
            yield found[0][:_LONGEST]
