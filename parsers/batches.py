"""A record of the logs topic to what the engine steps through. Only rows that matter are decoded."""

from collections.abc import Mapping

import msgspec
import regex

from kernwatch.model import limits
from kernwatch.model.batches import (
    HEADER,
    Ack,
    Checked,
    CrashDump,
    Forget,
    Gap,
    Header,
    Line,
    Maintenance,
    Resolve,
    Silence,
)
from kernwatch.model.errors import BadRecord
from kernwatch.model.samples import AnySample
from kernwatch.model.settings.patterns import Pattern
from kernwatch.model.signals import Signal
from kernwatch.parsers.crash_dumps import read_dump
from kernwatch.parsers.messages import Parser
from kernwatch.parsers.nesting import refuse_deep
from kernwatch.parsers.prefilter import ExactWord, Prefilter, count_lines
from kernwatch.parsers.rules.rule import all_rules
from kernwatch.parsers.storms import parse_storm

Notice = Gap | CrashDump | Checked | Resolve | Ack | Maintenance | Forget | Silence | AnySample

BAD_ROWS = 100  # past these only lines are read, so that garbage costs little
DRIVERS = ("NVRM", "mlx5_core")

_DRIVER_TEXTS = [ExactWord(f'text":"{driver}') for driver in DRIVERS]
_SAMPLE_BYTES = 4096
_LINE = b'{"kind":"line",'  # how `encode_row` starts a line; any other row is decoded to see what it is
_OTHER_ROW = rb"\n(?!" + regex.escape(_LINE) + rb"|\r?(?:\n|$))[^\n]++"


class Parsed(msgspec.Struct):
    header: Header
    items: list[Signal | Notice] = []
    lines: int = 0
    unknown: int = 0  # driver lines that no pattern knew
    errors: list[str] = []  # why each bad row was left out


class BatchReader:
    def __init__(self, patterns: Mapping[str, Pattern] = {}) -> None:
        self._parser = Parser(patterns, extra=_DRIVER_TEXTS)
        self._prefilter = self._parser.prefilter
        self._other_rows = regex.compile(_OTHER_ROW)
        self._decoder: msgspec.json.Decoder[Line | Notice] = msgspec.json.Decoder(Line | Notice)
        self._lines_decoder = msgspec.json.Decoder(Line)
        custom = [literal for rule in all_rules(patterns) if rule.is_custom for literal in rule.literals]
        self._custom = Prefilter(custom) if custom else None

    def read(self, record: bytes | None) -> Parsed:
        """Raises BadRecord or NewerFormat if nothing in it can be used."""
        if not record:
            raise BadRecord("the record is empty")
        if len(record) > limits.RECORD_BYTES:
            raise BadRecord(f"the record has {len(record)} bytes, over the limit of {limits.RECORD_BYTES}")
        first = record[: record.find(b"\n") + 1] or record
        refuse_deep(first)
        parsed = Parsed(HEADER.decode(first), lines=record.count(b"\n" + _LINE))
        if self._is_storm(record, len(first)) and self._take_all(record[len(first) :], parsed):
            return parsed
        hits, drivers = self._prefilter.search(record if record.endswith(b"\n") else record + b"\n")
        parsed.unknown = len(drivers)  # those with no rule's literal; `_take` counts the others
        for start, end in self._rows(record, hits, parsed.lines):
            if len(parsed.errors) >= BAD_ROWS and not record.startswith(_LINE, start):
                continue
            try:
                self._take(record[start:end], parsed)
            except (BadRecord, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                if len(parsed.errors) < BAD_ROWS:
                    number = record.count(b"\n", 0, start) + 1
                    parsed.errors.append(f"row {number}: {error}")
        return parsed

    def _is_storm(self, record: bytes, start: int) -> bool:
        """Whether most of a large batch's first lines are worth reading."""
        if len(record) < 2 * _SAMPLE_BYTES:
            return False
        sample = record[start : start + _SAMPLE_BYTES]
        return 4 * len(list(self._prefilter.lines(sample))) > 3 * count_lines(sample)

    def _take_all(self, rows: bytes, parsed: Parsed) -> bool:
        """Decoding every row at once is quicker than finding each. False unless all are sound lines."""
        if count_lines(rows) != parsed.lines:
            return False
        try:
            lines = self._lines_decoder.decode_lines(rows)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
            return False
        if len(lines) != parsed.lines:
            return False
        is_custom = self._custom and self._custom.hits(rows)
        signals = map(self._parser.parse, lines) if is_custom else parse_storm(self._parser, lines)
        for line, signal in zip(lines, signals, strict=True):
            if signal:
                parsed.items.append(signal)
            elif line.text.startswith(DRIVERS):
                parsed.unknown += 1
        return True

    def _rows(self, record: bytes, hits: list[tuple[int, int]], lines: int) -> list[tuple[int, int]]:
        """Where the rows to decode are, in order."""
        rows = [span for span in hits if record.startswith(_LINE, span[0])]
        if count_lines(record) - record.endswith(b"\n") > lines:
            rows += [(row.start() + 1, row.end()) for row in self._other_rows.finditer(record)]
            rows.sort()
        return rows

    def _take(self, row: bytes, parsed: Parsed) -> None:
        usual = row.startswith(_LINE)
        if not usual:
            refuse_deep(row)
        item = self._decoder.decode(row)
        if not isinstance(item, Line):
            parsed.items.append(read_dump(item, self._parser) if isinstance(item, CrashDump) else item)
            return
        parsed.lines += not usual
        if signal := self._parser.parse(item):
            parsed.items.append(signal)
        elif usual and item.text.startswith(DRIVERS):
            parsed.unknown += 1
