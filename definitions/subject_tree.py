"""Finds what is subscribed to a subject, by NATS's rules for * and >."""

from typing import Generic, TypeVar

T = TypeVar("T")


class SubjectTree(Generic[T]):
    def __init__(self) -> None:
        self._here: list[T] = []
        self._below: dict[str, SubjectTree[T]] = {}

    def add(self, pattern: str, entry: T) -> None:
        node = self
        for word in pattern.split("."):
            node = node._below.setdefault(word, SubjectTree())
        node._here.append(entry)

    def remove(self, pattern: str, entry: T) -> None:
        words = pattern.split(".")
        path = [self]
        for word in words:
            path.append(path[-1]._below[word])
        path[-1]._here.remove(entry)
        while words and not (path[-1]._here or path[-1]._below):
            path.pop()
            del path[-1]._below[words.pop()]

    def match(self, subject: str) -> list[T]:
        found: list[T] = []
        if not self._below:
            return found
        words = subject.split(".")
        branches = [(self, 0)]
        while branches:
            node, depth = branches.pop()
            for word in words[depth:]:
                below = node._below
                depth += 1
                if ">" in below:
                    found += below[">"]._here
                if "*" in below:
                    branches.append((below["*"], depth))
                if word not in below or word in ("*", ">"):
                    break
                node = below[word]
            else:
                found += node._here
        return found if found and "" not in words else []
