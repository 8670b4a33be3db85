"""A file's bytes as blocks of whole lines, without what saving added: UTF-16, CR, colour."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import NamedTuple

from kernwatch.parsers.logfiles.entries import compiled
from kernwatch.parsers.logfiles.files import CHUNK_BYTES, Unreadable
from kernwatch.parsers.logfiles.sources import QUOTING_A_JOB
from kernwatch.parsers.plain_text import COLOUR, as_typed, with_line_feeds_for_cr
from kernwatch.parsers.prefilter import Found, count_lines

CONTEXT_BYTES = 1 << 14
LINE_BYTES = 1 << 20
PASTE_BYTES = 1 << 16  # a file up to this size may be a paste, and is worth mending with more care
RUN_ON_LINES = 50
HEAD_BYTES = 4096  # a file's form shows within this much

_STAMP = rb"\[(?: *\d+\.\d{6}|\w{3} \w{3} +\d+ [\d:]{8} \d{4})\] "
_RELATIVE_TIME = rb"\](?<=\d \d\d:\d\d\])|\[ *+\+\d"  # [Mar 2 04:10] and [  +0.000012]


class Block(NamedTuple):
    """`start:end` holds whole lines. The rest is context, and belongs to the blocks on either side."""

    data: bytes
    start: int
    end: int
    lines_before: int
    offset: int | None = None  # where the file has `data`, if nothing so far had to be mended
    found: Found | None = None  # if it has been searched already

    def after(self, position: int) -> Iterator[bytes]:
        """The lines after the one that ends here."""
        while (end := self.data.find(b"\n", position + 1)) >= 0:
            yield self.data[position + 1 : end]
            position = end

    def before(self, position: int, holding: bytes = b"\n") -> Iterator[bytes]:
        """The lines before the one that starts here, nearest first."""
        while (found := self.data.rfind(holding, 0, position)) >= 0:
            position = self.data.rfind(b"\n", 0, found) + 1
            yield self.data[position : self.data.find(b"\n", found)]


class Blocks:
    """Iterate once. The attributes say what has been read so far."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self.lines = 0
        self.has_nul = False
        self.damage: str | None = None  # why reading stopped early, in words that follow the file's name
        self._source = chunks
        self._latest = b""  # the source's chunk

    def __iter__(self) -> Iterator[Block]:
        data, start, lines_before = b"", 0, 0
        size, is_verbatim = 0, True
        text = map(with_line_feeds_for_cr, _as_utf8(self._chunks()))
        for chunk in _one_line_each(_uncoloured(self._cleaned(_unexported(text)))):
            lines = count_lines(chunk)
            if not lines and len(data) > LINE_BYTES:
                is_verbatim = False
                continue
            is_verbatim &= chunk is self._latest  # each step passes on the same object, unless it mends it
            data += chunk
            size += len(chunk)
            self.lines += lines
            is_full = len(data) >= CHUNK_BYTES  # so a small file is one block
            if is_full and (end := data.rfind(b"\n", start, max(len(data) - CONTEXT_BYTES, 0)) + 1):
                yield Block(data, start, end, lines_before, size - len(data) if is_verbatim else None)
                lines_before = self.lines - count_lines(data[end:])
                cut = data.rfind(b"\n", 0, max(end - CONTEXT_BYTES, 0)) + 1
                data, start = data[cut:], end - cut
        if data and not data.endswith(b"\n"):
            data += b"\n"
            self.lines += 1
        if data:
            yield Block(data, start, len(data), lines_before)

    def _chunks(self) -> Iterator[bytes]:
        try:
            for chunk in self._source:
                self._latest = chunk
                yield chunk
        except Unreadable as error:
            self.damage = str(error)

    def _cleaned(self, chunks: Iterator[bytes]) -> Iterator[bytes]:
        for chunk in chunks:
            if b"\0" in chunk:  # a crash leaves a run of them in the log
                self.has_nul = True
                chunk = chunk.replace(b"\0", b"")
            yield as_typed(chunk)


def _as_utf8(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Only UTF-16 and UTF-32 are converted: in any other encoding, the kernel's ASCII reads as it is."""
    first = next(chunks, b"")
    convert = None
    if b"\0" in first[:64] and first[0]:  # a UTF-8 log that starts with NULs was cut short by a crash
        from json import detect_encoding  # by the byte-order mark, or by where the NULs stand

        convert = codecs.getincrementaldecoder(detect_encoding(first))("replace").decode
    yield convert(first).encode() if convert else first
    for chunk in chunks:
        yield convert(chunk).encode() if convert else chunk


def _uncoloured(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Before the search, because `grep --color` puts its codes in the middle of a message."""
    held = b""  # what may be the start of a code
    for chunk in chunks:
        if held or b"\x1b" in chunk:
            chunk = compiled(COLOUR).sub(b"", held + chunk)
            cut = chunk.find(b"\x1b", -40)
            chunk, held = (chunk, b"") if cut < 0 else (chunk[:cut], chunk[cut:])
        yield chunk
    yield held


def _unexported(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Before NULs are removed, because `journalctl -o export` writes lengths in binary."""
    first = next(chunks)
    chunks = chain([first], chunks)
    if b"\n__REALTIME_TIMESTAMP=" not in b"\n" + first[:HEAD_BYTES]:
        return chunks
    from kernwatch.parsers.logfiles.structured import from_export

    return _gathered(from_export(chunks))


def _one_line_each(chunks: Iterator[bytes]) -> Iterator[bytes]:
    """Rewrite the forms in which a line cannot be read without its neighbours."""
    first = next(chunks)
    chunks, head = chain([first], chunks), first[:HEAD_BYTES]
    if b'"dmesg":' in head or (b'"MESSAGE"' in head and compiled(rb'\{\r?\n\s+"').search(head)):
        from kernwatch.parsers.logfiles.structured import from_json

        return _gathered(from_json(chunks))
    if b" [s=" in head and b";m=" in head:
        from kernwatch.parsers.logfiles.structured import from_verbose

        return _gathered(from_verbose(chunks))
    if re.search(_RELATIVE_TIME, head):
        from kernwatch.parsers.logfiles.relative_times import with_dates

        return _gathered(with_dates(chunks))
    if len(first) < PASTE_BYTES:
        next(chunks)
        return chain([_with_line_feeds(first)], chunks)
    return chunks


def _with_line_feeds(paste: bytes) -> bytes:
    """A web page may have turned a paste's line feeds into spaces. Then most stamps are inside lines."""
    lines = paste.split(b"\n", RUN_ON_LINES)
    if len(lines) > RUN_ON_LINES or any(words.encode() in paste for words in QUOTING_A_JOB):
        return paste
    stamped = {line: re.split(b" (?=%s)" % _STAMP, line) for line in lines if re.match(_STAMP, line)}
    if sum(map(len, stamped.values())) <= 2 * len(stamped):
        return paste
    return b"\n".join(piece for line in lines for piece in stamped.get(line, [line]))


def _gathered(pieces: Iterable[bytes]) -> Iterator[bytes]:
    chunk = io.BytesIO()
    for piece in pieces:
        chunk.write(piece)
        if chunk.tell() >= CHUNK_BYTES:
            yield chunk.getvalue()
            chunk = io.BytesIO()
    yield chunk.getvalue()
