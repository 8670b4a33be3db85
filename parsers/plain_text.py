"""Removing from a log's bytes what a terminal, an editor or a web page added."""

import codecs
import re

COLOUR = rb"\x1b(?:\[[0-9;?]{0,32}[A-Za-z]|\(B)"
_TYPOGRAPHY = {
    "\N{NO-BREAK SPACE}".encode(): b" ",
    "\N{LEFT SINGLE QUOTATION MARK}".encode(): b"'",
    "\N{RIGHT SINGLE QUOTATION MARK}".encode(): b"'",
    "\N{EN DASH}".encode(): b"-",
}
_FIRST_BYTES = {fancy[0] for fancy in _TYPOGRAPHY}


def plain(lines: bytes) -> bytes:
    """`as_typed`, and without colour, a byte-order mark, or the NULs that a crash or a rotation leaves."""
    if b"\x1b" in lines:
        lines = re.sub(COLOUR, b"", lines)
    return as_typed(lines.replace(b"\0", b"").removeprefix(codecs.BOM_UTF8))


def as_typed(lines: bytes) -> bytes:
    """With the plain spaces, apostrophes and hyphens that a web page or a word processor replaces."""
    if any(first in lines for first in _FIRST_BYTES):  # one byte is far quicker to look for
        for fancy, typed in _TYPOGRAPHY.items():
            lines = lines.replace(fancy, typed)
    return lines


def with_line_feeds_for_cr(data: bytes) -> bytes:
    """Only where there is no line feed at all. Elsewhere a lone CR is part of some job's text."""
    return data if b"\n" in data else data.replace(b"\r", b"\n")


def whole_lines(data: bytes) -> bytes:
    """Up to the last line end of any kind. The rest may still be being written."""
    return data[: max(data.rfind(b"\n"), data.rfind(b"\r")) + 1]
