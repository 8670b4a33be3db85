"""Searches a large file in a second process, while the first counts its lines and reads the hits.

Each process reads the file for itself, which is quicker than handing the bytes over. A thread would gain
nothing, because Hyperscan needs Python's lock for each match.

Nothing depends on the second process. A block that it has not reported on is searched as in a small file,
and so is every block once the file has been written to.
"""

import os
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from operator import attrgetter
from typing import IO

import msgspec

from kernwatch.parsers.logfiles.blocks import Block
from kernwatch.parsers.logfiles.files import CHUNK_BYTES
from kernwatch.parsers.prefilter import Found, Prefilter

LARGE_BYTES = 16 << 20  # a smaller file is searched in about the time that a process takes to start
PIPE_BYTES = 1 << 16  # emptying the whole pipe at once wakes the child least often

# A report is a line of JSON: the last line feed that the search has passed, and what it found on the way.
_decode = msgspec.json.Decoder(tuple[int, Found]).decode
_version = attrgetter("st_size", "st_mtime_ns", "st_ctime_ns")


def searched_ahead(blocks: Iterable[Block], descriptor: int, prefilter: Prefilter) -> Iterator[Block]:
    """The blocks of this open file, with `found` set where the second process has searched the same bytes."""
    status, child = os.fstat(descriptor), None
    reading, writing = os.pipe()
    try:
        # Closing `reports` ends the child at its next report. So however this ends, that precedes the wait.
        with os.fdopen(reading, "rb", PIPE_BYTES) as reports:
            with os.fdopen(writing, "wb") as to_parent:
                with suppress(OSError):  # login nodes limit each user's processes
                    child = os.fork()
                if child == 0:
                    try:
                        reports.close()
                        _search(descriptor, prefilter, to_parent)
                    finally:
                        os._exit(0)
            yield from _with_found(blocks, reports, lambda: _is_as_it_was(descriptor, status))
    finally:
        if child:
            with suppress(ChildProcessError):  # the program that started us may have SIGCHLD ignored
                os.waitpid(child, 0)


def _search(descriptor: int, prefilter: Prefilter, reports: IO[bytes]) -> None:
    """Each piece starts with the last one's line feed, since a word may begin with it."""
    at = 0
    while (last := (data := os.pread(descriptor, CHUNK_BYTES, at)).rfind(b"\n")) > 0:
        reports.write(msgspec.json.encode((at + last, _moved(prefilter.search(data), last, at))) + b"\n")
        reports.flush()
        at += last


def _is_as_it_was(descriptor: int, then: os.stat_result) -> bool:
    """If not, the two processes may have read different bytes, as when a log is emptied and filled again."""
    try:
        return _version(os.fstat(descriptor)) == _version(then)
    except OSError:
        return False


def _with_found(blocks: Iterable[Block], reports: IO[bytes], is_same: Callable[[], bool]) -> Iterator[Block]:
    searched, ahead = 0, Found([], [])  # as positions in the file
    for block in blocks:
        if (at := block.offset) is not None and not reports.closed:
            last = at + block.data.rfind(b"\n")
            while searched < last and (report := reports.readline()).endswith(b"\n"):
                searched, more = _decode(report)
                ahead.hits.extend(more.hits)
                ahead.words.extend(more.words)
            del ahead.hits[: bisect_left(ahead.hits, (at,))], ahead.words[: bisect_left(ahead.words, at)]
            if searched >= last and is_same():
                block = block._replace(found=_moved(ahead, last, -at))
        if block.found is None:
            reports.close()  # the child can be of no use for a later block either
        yield block


def _moved(found: Found, last: int, by: int) -> Found:
    """The lines that end at `last` or before, with `by` added to each position."""
    return Found(
        [(start + by, end + by) for start, end in found.hits if end <= last],
        [end + by for end in found.words if end <= last],
    )
