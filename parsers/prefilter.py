"""Finds the few lines worth parsing in a whole buffer, so that Python never touches the rest.

The search is Hyperscan's (Vectorscan's on Arm), which takes about as long for 300 literals as for 50.
"""

import threading
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    import hyperscan

REACH_BYTES = 100  # how soon the second text of a pair must follow the first

# Text to find. Where no one text is rare enough, a pair: the second must follow the first on its line.
Literal = str | tuple[str, str]


class Word(str):
    """A literal that matches in any letter case, and that only `Prefilter.search` reports."""


class ExactWord(Word):
    """A word that matches only in its own letter case."""


class Found(NamedTuple):
    hits: list[tuple[int, int]]  # the start and end of each line that holds a literal
    words: list[int]  # the end of each other whole line that holds a word


def count_lines(data: bytes) -> int:
    return len(data) - len(data.replace(b"\n", b""))  # several times as fast as `count`


class Prefilter:
    """Searches for all its literals at once. They may overlap. None holds a NUL, only words a line feed."""

    def __init__(self, wanted: Iterable[Literal]) -> None:
        wanted = list(wanted)
        words = tuple((each, isinstance(each, ExactWord)) for each in wanted if isinstance(each, Word))
        exact = (each for each in wanted if not isinstance(each, Word))
        pairs = list(dict.fromkeys((each, "") if isinstance(each, str) else each for each in exact))
        self._followers = [second.encode() for _, second in pairs]
        self._database, self._lock = _compile(tuple(first for first, _ in pairs), words)

    def hits(self, data: bytes) -> bool:
        return bool(self._matches(data))

    def lines(self, data: bytes) -> Iterator[tuple[int, int]]:
        """The start and end of each line that holds a literal, in order and without its line feed."""
        return _lines(data, self._matches(data))

    def search(self, data: bytes) -> Found:
        """Literals and words in one pass, each in order."""
        words: list[int] = []
        hits, find = list(_lines(data, self._matches(data, words))), data.find
        ends = {find(b"\n", end) for end in words}
        return Found(hits, sorted(ends.difference([-1], (end for _, end in hits))))

    def _matches(self, data: bytes, words: list[int] | None = None) -> list[tuple[int, int]]:
        """Where each match ends, and its literal's index, in order. Where words end is added to `words`."""
        matches: list[tuple[int, int]] = []
        followers, word = self._followers, len(self._followers)
        add_word = ([] if words is None else words).append

        def on_match(index: int, _start: int, end: int, _flags: int, _context: object) -> None:
            if index == word:
                add_word(end)
                return
            if follower := followers[index]:
                found = data.find(follower, end, end + REACH_BYTES)
                if found < 0 or b"\n" in data[end:found]:
                    return
            matches.append((end, index))

        with self._lock:
            self._database.scan(data, on_match)
        matches.sort()  # Hyperscan does not promise to report them in order
        return matches


def _lines(data: bytes, matches: list[tuple[int, int]]) -> Iterator[tuple[int, int]]:
    end = 0
    for match_end, _ in matches:
        if match_end > end:
            start = data.rfind(b"\n", end, match_end) + 1
            end = data.find(b"\n", match_end)
            if end < 0:
                end = len(data)
            yield start, end


@lru_cache(maxsize=16)  # `scan` makes a prefilter for each block of a bug report
def _compile(
    texts: tuple[str, ...], words: tuple[tuple[str, bool], ...]
) -> tuple["hyperscan.Database", threading.Lock]:
    """The database comes with a lock, because it has working memory for one search at a time."""
    import hyperscan  # here, because a shipper needs only the literals

    database = hyperscan.Database()
    database.compile(
        [text.encode() for text in (*texts, *(word for word, _ in words))],
        ids=[*range(len(texts)), *[len(texts)] * len(words)],
        flags=[0] * len(texts) + [0 if is_exact else hyperscan.HS_FLAG_CASELESS for _, is_exact in words],
        literal=True,
    )
    return database, threading.Lock()
