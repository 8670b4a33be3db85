"""Runs: one host's entries from one log, for as long as its clock goes forward.

Nothing can be judged until every file is read, so a storm's entries wait in a temporary file.
"""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import IO

import msgspec
from msgspec import structs

from kernwatch.model.errors import ConfigError
from kernwatch.model.times import HOUR, SECOND
from kernwatch.parsers.logfiles.entries import BOOT_LINE, Entry, is_boot_line
from kernwatch.parsers.logfiles.reader import FileReader

HELD_BYTES = 8 << 20
ENTRY_BYTES = 300  # what an entry takes in memory beside its text

_decode = msgspec.msgpack.Decoder(list[Entry]).decode

DATE_JITTER = 2 * SECOND  # loggers write slightly out of order


class Run:
    def __init__(self, spool: "Spool", log: str, first: Entry) -> None:
        self.log = log
        self.saved = 0  # when its file was last written
        self.is_crash_dump = False
        self.first = first
        self.last = first
        self.size = 0  # how many entries it has
        self.held: list[Entry] = []
        self.stored: list[tuple[int, int]] = []  # offset and size in the spool
        self._spool = spool

    def __iter__(self) -> Iterator[Entry]:
        return chain(chain.from_iterable(map(self._spool.load, self.stored)), self.held)

    def fingerprint(self) -> tuple[int, str] | None:
        """A stamp and text that no other boot has. Where two runs overlap, one holds the other's."""
        for entry in self:
            if entry.stamp and entry.text and not entry.text.startswith(BOOT_LINE):
                return entry.stamp, entry.text
        return None


class Spool:
    """Holds the runs' entries: in memory up to a limit, and then in a temporary file."""

    def __init__(self) -> None:
        self._file: IO[bytes] | None = None
        self._holding: list[Run] = []
        self._bytes = 0

    def append(self, run: Run, entry: Entry) -> None:
        if not run.held:
            self._holding.append(run)
        run.held.append(entry)
        run.size += 1
        self._bytes += len(entry.text) + ENTRY_BYTES
        if self._bytes > HELD_BYTES:
            try:
                self._store()
            except OSError as error:
                raise ConfigError(
                    f"cannot keep this many fault lines in a temporary file: {error.strerror}; set TMPDIR."
                ) from None

    def load(self, extent: tuple[int, int]) -> list[Entry]:
        assert self._file
        self._file.seek(extent[0])
        return _decode(self._file.read(extent[1]))

    def close(self) -> None:
        if self._file:
            self._file.close()

    def _store(self) -> None:
        import tempfile

        self._file = self._file or tempfile.TemporaryFile()  # noqa: SIM115
        for run in self._holding:
            for start in range(0, len(run.held), 1000):  # a merge holds one such piece of every run
                data = msgspec.msgpack.encode(run.held[start : start + 1000])
                run.stored.append((self._file.tell(), self._file.write(data)))
            run.held = []
        self._file.flush()
        self._holding, self._bytes = [], 0


class RunSplitter:
    """Sorts one file's entries into runs, and ends each run with the time of its log's last line."""

    def __init__(self, name: str, reader: FileReader, spool: Spool) -> None:
        self.runs: list[Run] = []
        self._name = name
        self._reader = reader
        self._spool = spool
        self._open: dict[tuple[str, str | None, bool], Run] = {}  # by log, host and lack of dates
        self._last_lines: dict[str, Entry] = {}  # by log

    def take(self, entries: Iterable[Entry]) -> None:
        """Add the entries of the reader's next block."""
        open_run, append = self._open.get, self._spool.append
        for entry in entries:
            run = open_run((entry.log, entry.host, entry.wall is None))
            if run is None or not _follows(entry, run.last) or entry.text.startswith(BOOT_LINE):
                self._take_unusual(entry)
            else:
                run.last = entry
                append(run, entry)
        for line in self._reader.last_lines():
            self._last_lines[line.log] = line

    def finish(self) -> None:
        for log, host, undated in list(self._open):
            line = self._last_lines.get(log)
            if line and (tick := line.tick(host)) and (tick.uptime if undated else tick.wall) is not None:
                self._add(structs.replace(tick, wall=None) if undated else tick)

    def _take_unusual(self, entry: Entry) -> None:
        if entry.wall is None and entry.uptime is None:
            self._add_untimed(entry)
            return
        known = (entry.log, entry.host, entry.wall is None) in self._open
        if (known or is_boot_line(entry.text)) and entry.text and (tick := self._reader.last_before(entry)):
            self._add(tick)
        self._add(entry)

    def _add_untimed(self, entry: Entry) -> None:
        """A line whose date is missing or unreadable keeps its position, at the time of the one before."""
        dated, undated = (self._open.get((entry.log, entry.host, lacks)) for lacks in (False, True))
        if run := dated or undated:
            entry = structs.replace(entry, wall=run.last.wall, uptime=run.last.uptime)
        self._add(entry)

    def _add(self, entry: Entry) -> None:
        key = entry.log, entry.host, entry.wall is None
        run = self._open.get(key)
        if run is None or _goes_back(entry, run.last):
            run = self._open[key] = Run(self._spool, f"{self._name}\n{entry.log}", entry)
            self.runs.append(run)
        run.last = entry
        # boots.py needs the log's name: two `Linux version` lines in one log are two boots.
        self._spool.append(
            run, structs.replace(entry, log=run.log) if entry.text.startswith(BOOT_LINE) else entry
        )


def _follows(entry: Entry, last: Entry) -> bool:
    """The usual case: it has a time, and no clock goes back."""
    if entry.wall is not None and entry.wall < (last.wall or 0) - DATE_JITTER:
        return False
    return entry.wall is not None if entry.uptime is None else entry.uptime >= (last.uptime or 0) - SECOND


def _goes_back(entry: Entry, last: Entry) -> bool:
    if entry.stamp is not None and last.stamp is not None and 0 < entry.stamp - last.stamp < HOUR:
        return False  # the clock was set back, or summer time ended
    if entry.wall is not None and last.wall is not None:
        return entry.wall < last.wall - DATE_JITTER
    return entry.uptime is not None and last.uptime is not None and entry.uptime < last.uptime - SECOND
