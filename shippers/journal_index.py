"""Opening a journal, and asking which boots and entries it holds."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from systemd import journal

from kernwatch.model.errors import ConfigError
from kernwatch.shippers.clocks import this_boot

Reader = Any  # systemd-python has no types

_JOIN_GROUP = "run as root or join the group systemd-journal"


class Cursor(NamedTuple):
    """The parts of `s=…;i=…;b=…;m=…;t=…;x=…`."""

    series: str  # files of one series number their entries in one sequence
    seq: int
    mono: int
    wall: int
    checksum: str

    @classmethod
    def parse(cls, cursor: str) -> "Cursor":
        series, seq, _, mono, wall, checksum = (part[2:] for part in cursor.split(";"))
        return cls(series, int(seq, 16), int(mono, 16), int(wall, 16), checksum)

    def is_entry(self, other: "Cursor") -> bool:
        """Series and number change when journald copies its early entries to disk."""
        return self[2:] == other[2:]


def open_reader(folder: str | None) -> Reader:
    try:
        reader = journal.Reader(path=folder, flags=0 if folder else journal.LOCAL_ONLY | journal.SYSTEM)
        reader.fileno()  # without this, the reader never sees a new file
    except OSError as error:
        fix = "check --journal-dir" if folder else _JOIN_GROUP
        raise ConfigError(f"cannot open the journal {folder or 'files'}: {error.strerror}; {fix}.") from None
    return reader


class Index:
    """A second reader for lookups, so that the one that follows the journal never loses its position."""

    def __init__(self, folder: str | None) -> None:
        self.reader = open_reader(folder)
        # libsystemd passes over what it may not read, so a locked journal looks like an empty one.
        if folder:
            _check_readable(Path(folder))
        elif not self.has_kernel_line(this_boot()):
            raise ConfigError(f"the journal shows no kernel line of this boot; if it has any, {_JOIN_GROUP}.")

    def boots(self) -> Iterator[str]:
        """Newest first. The running boot is always first, even if its wall clock is behind."""
        left = {boot.decode() for boot in journal._Reader.query_unique(self.reader, "_BOOT_ID")}
        while left:
            boot = this_boot() if this_boot() in left else self._newest(left)
            if boot not in left:
                return
            left.remove(boot)
            yield boot

    def has_kernel_line(self, boot: str) -> bool:
        return bool(self._select(_BOOT_ID=boot, _TRANSPORT="kernel")._next())

    def tail(self, boot: str) -> list[str]:
        """The cursors of the boot's last entry and the one before, whoever logged them."""
        self._select(_BOOT_ID=boot).seek_tail()
        return [self.reader._get_cursor() for _ in range(2) if self.reader._previous()]

    def first_time(self, boot: str) -> int | None:
        """The monotonic time of the boot's oldest entry."""
        return self.reader._get_monotonic()[0] if self._select(_BOOT_ID=boot)._next() else None

    def before_the_last(self, boot: str, period: int) -> str | None:
        """The cursor of an entry at least this long before the boot's last one, if one is quickly found."""
        reader = self._select(_BOOT_ID=boot)
        reader.seek_tail()
        if not reader._previous():
            return None
        start = reader._get_monotonic()[0] - period
        # Not `seek_monotonic`: in a file that begins after the time sought, it lands on the last entry, and
        # the whole file would be skipped. The wall clock may have jumped, so check where this lands.
        reader.seek_realtime(max(reader._get_realtime() - period, 0))
        return reader._get_cursor() if reader._previous() and reader._get_monotonic()[0] <= start else None

    def continues(self, cursor: str) -> bool:
        """Whether the cursor came from an earlier file of this very journal."""
        oldest = self._select()._next() and Cursor.parse(self.reader._get_cursor())
        return bool(oldest and oldest.series == Cursor.parse(cursor).series)

    def lost_after(self, boot: str, cursor: str) -> bool:
        """Whether the entries that followed this one may have been vacuumed."""
        sought = Cursor.parse(cursor)
        self._select(_BOOT_ID=boot).seek_cursor(cursor)
        while self.reader._next():  # an unrelated file's entries may come first
            found = Cursor.parse(self.reader._get_cursor())
            if found.is_entry(sought) or (found.series, found.seq) == (sought.series, sought.seq + 1):
                return False
            if found.mono > sought.mono:
                break
        return not self._ends_before(boot, sought)

    def _ends_before(self, boot: str, sought: Cursor) -> bool:
        """A crash takes the entries that had not reached the disk, though they may have been shipped."""
        if not (tail := self.tail(boot)):
            return False
        last = Cursor.parse(tail[0])
        return last.series == sought.series and last.seq < sought.seq

    def _newest(self, boots: set[str]) -> str:
        self._select().add_match(*(f"_BOOT_ID={boot}" for boot in boots))
        self.reader.seek_tail()
        return self.reader._get_monotonic()[1].hex() if self.reader._previous() else ""

    def _select(self, **fields: str) -> Reader:
        self.reader.flush_matches()
        self.reader.add_match(**fields)
        self.reader.seek_head()
        return self.reader


def _check_readable(folder: Path) -> None:
    for path in (folder, *folder.glob("*/"), *folder.glob("*.journal"), *folder.glob("*/*.journal")):
        if path.exists() and not os.access(path, os.R_OK) and not path.name.startswith("user-"):
            raise ConfigError(f"may not read {path}; {_JOIN_GROUP}.")
