"""Following /dev/kmsg, or a FIFO or file of its records: `priority,seq,stamp,flags;text`.

`KmsgFile` reads whole records. `Kmsg` skips those already sent, reports those lost, and dates the rest.
"""

import logging
import os
import stat
from typing import NamedTuple

import regex
from msgspec.structs import replace

from kernwatch.model import limits
from kernwatch.model.batches import Gap, Line
from kernwatch.model.errors import ConfigError
from kernwatch.model.times import SECOND
from kernwatch.parsers.plain_text import plain, whole_lines
from kernwatch.runtime.clock import mono_now
from kernwatch.shippers.checkpoint import VERSION, Position
from kernwatch.shippers.clocks import StampClock, booted_at, this_boot
from kernwatch.shippers.log_chunk import READ_LINES, LogChunk, NoLog

log = logging.getLogger(__name__)

DEVICE = "/dev/kmsg"
COPY_DELAY = 2 * SECOND  # a file that is written this soon after its stamps is a copy of this boot's log
READ_BYTES = 65536  # holds any record: the device drops one that does not fit

_RECORD = regex.compile(rb"^(\d{1,4}),(\d{1,18}),(\d{1,17})(?:,[^;\n]*)?;([^\r\n]*)", regex.MULTILINE)
_LAST_RECORD = regex.compile(_RECORD.pattern, regex.MULTILINE | regex.REVERSE)
_OTHER_LINE = regex.compile(rb"^(?!%s)\S" % _RECORD.pattern, regex.MULTILINE)  # a record's keys are indented
_ESCAPE = regex.compile(rb"\\x(?!00)([0-9a-fA-F]{2})")  # journald too leaves NUL spelled out
_UNCLEAN_END = regex.compile(r"systemd-journald\[\d+\]: (File .* corrupted or uncleanly shut down.*)")


def attributed(written: Line) -> Line:
    """What user space writes to kmsg is a drill, except for journald, which has no other log."""
    notice = _UNCLEAN_END.fullmatch(written.text)
    return replace(written, text=notice[1], source="systemd-journald", synthetic=False) if notice else written


class KmsgRecord(NamedTuple):
    priority: int
    seq: int
    stamp: int
    text: str


class Kmsg:
    """The device runs on this machine's clock. A file or FIFO has only its stamps, unless it is a copy."""

    def __init__(self, path: str, resume: Position | None) -> None:
        self.name = path
        self._file = KmsgFile(path)
        self._seq: int | None = None
        self._sent: tuple[int, int] | None = None  # an earlier run's last seq and stamp, until it is passed
        self._clock = StampClock(None)
        if resume and resume.boot != this_boot():
            self._seq = -1  # expect the boot's first record, so that a wrapped buffer shows as a gap
        elif resume and resume.seq is not None and resume.anchor:
            self._seq, self._sent = resume.seq, (resume.seq, resume.anchor[0])
            self._clock = StampClock(resume.anchor)
        self._opened_at = mono_now()
        self._booted_at = booted_at() + self._opened_at  # as this log has it
        self._through = 0

    def fileno(self) -> int | None:
        return self._file.fileno()

    def close(self) -> None:
        self._file.close()

    def read(self) -> LogChunk:
        began = mono_now()
        records = self._file.records()
        if self._file.is_device:
            self._booted_at = booted_at()
        elif records:
            self._booted_at = self._file.booted_at(records[-1].stamp)
        live = abs(self._booted_at - booted_at()) < COPY_DELAY
        items = self._items(self._unsent(records))
        if self._clock.anchor:
            self._through = max(self._through, self._clock.anchor[1])
        if not records:
            self._caught_up(began, live)
        return LogChunk(
            position=Position(v=VERSION, boot=this_boot(), seq=self._seq, anchor=self._clock.anchor),
            items=items,
            through=self._through,
            wall=self._booted_at + self._through,
            live=live,
            behind=bool(records),
            no_log=NoLog(f"{self.name} holds no kmsg records") if self._file.is_no_log else None,
        )

    def _caught_up(self, began: int, live: bool) -> None:
        if self._file.is_device:
            self._through = max(self._through, began)
            self._clock.nothing_before(began)
        elif not self._clock.anchor:
            self._through = began - self._opened_at  # no line has set a clock, and probes need one
        elif live:
            self._through = max(self._through, began - COPY_DELAY)

    def _unsent(self, records: list[KmsgRecord]) -> list[KmsgRecord]:
        """kmsg cannot seek, so a restart reads past what was sent."""
        if not self._sent:
            return records
        seq, stamp = self._sent
        for index, record in enumerate(records):
            if record.seq > seq or record.stamp > stamp + SECOND:  # a file may have begun anew
                self._sent = None
                return records[index:]
        return []

    def _items(self, records: list[KmsgRecord]) -> list[Line | Gap]:
        items: list[Line | Gap] = []
        monos = self._date([record.stamp for record in records]) if records else []
        for (priority, seq, stamp, text), mono in zip(records, monos, strict=True):
            wall = self._booted_at + mono
            if self._seq is not None and (lost := seq - self._seq - 1) > 0:
                reason = "the kernel's buffer overran"
                items.append(Gap(mono=mono, wall=wall, position=f"kmsg {seq}", reason=reason, lost=lost))
            self._seq = seq
            synthetic = priority >> 3 != 0  # only the kernel can log with facility 0
            line = Line(text=text, mono=mono, wall=wall, stamp=stamp, synthetic=synthetic, level=priority & 7)
            items.append(attributed(line) if synthetic else line)
        return items

    def _date(self, stamps: list[int]) -> list[int]:
        if not self._file.is_device:
            self._clock.anchor = (stamps[-1], stamps[-1])
            return stamps
        now = mono_now()
        # A backlog is read late, so its read time corrects the stamps only if they lie in the future.
        self._clock.anchor = self._clock.anchor or (stamps[0], max(stamps[0] + min(now - stamps[-1], 0), 0))
        return self._clock.date(stamps, [now] * len(stamps))


class KmsgFile:
    """A file may grow, shrink or be replaced, and a FIFO may change writers."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._open()
        self._partial = b""
        self._ended = False
        self._warned = False
        self._had_records = False

    @property
    def is_no_log(self) -> bool:
        """The real device never ends. In a container, /dev/null may stand in its place."""
        return not self._had_records and (self._warned or (self.is_device and self._ended))

    def _open(self) -> None:
        try:
            self._fd = os.open(self._path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
        except PermissionError:
            raise ConfigError(f"may not read {self._path}; run as root or with CAP_SYSLOG.") from None
        except OSError as error:
            raise ConfigError(f"cannot read {self._path}: {error.strerror}; check --kmsg.") from None
        mode = os.fstat(self._fd).st_mode
        if stat.S_ISDIR(mode):
            self.close()
            raise ConfigError(f"{self._path} is a directory; for a journal, use --journal-dir.")
        self.is_device = stat.S_ISCHR(mode)

    def fileno(self) -> int | None:
        """At its end, a file or a FIFO without a writer is always readable."""
        return None if self._ended else self._fd

    def close(self) -> None:
        os.close(self._fd)

    def booted_at(self, stamp: int) -> int:
        """Estimate the boot's wall time: the file's mtime less its last stamp, which for a FIFO is given."""
        file = os.fstat(self._fd)
        regular = stat.S_ISREG(file.st_mode)
        tail = os.pread(self._fd, READ_BYTES, max(file.st_size - READ_BYTES, 0)) if regular else b""
        if last := _LAST_RECORD.search(tail):
            stamp = max(stamp, int(last[3]))
        return max(file.st_mtime_ns // 1000 - stamp, 0)

    def records(self) -> list[KmsgRecord]:
        records: list[KmsgRecord] = []
        while len(records) < READ_LINES and (data := self._read()):
            data = self._partial + data
            whole = whole_lines(data)
            self._partial = data[len(whole) :][:READ_BYTES]
            if not self.is_device:  # the device's own records are plain already
                whole = plain(whole).replace(b"\r", b"\n")
            found = _RECORD.findall(whole)
            if not self._warned and _OTHER_LINE.search(whole):
                log.warning(
                    "Skipping lines of %s that are no kmsg records; `scan` reads text logs.", self._path
                )
                self._warned = True
            records += [
                KmsgRecord(int(prio), int(seq), int(stamp), _text(text)) for prio, seq, stamp, text in found
            ]
        self._had_records |= bool(records)
        return records

    def _read(self) -> bytes:
        try:
            data = os.read(self._fd, READ_BYTES)
        except BrokenPipeError:  # an overrun: reading goes on at the oldest record, and `seq` shows the loss
            return self._read()
        except BlockingIOError:
            self._ended = False
            return b""
        self._ended = not data
        if self._ended and self._replaced():
            self.close()
            self._open()
            self._partial = b""
            return self._read()
        return data

    def _replaced(self) -> bool:
        try:
            named = os.stat(self._path)  # noqa: PTH116
        except FileNotFoundError:
            return False
        shrunk = stat.S_ISREG(named.st_mode) and named.st_size < os.lseek(self._fd, 0, os.SEEK_CUR)
        return shrunk or not os.path.samestat(named, os.fstat(self._fd))


def _text(raw: bytes) -> str:
    if b"\\" in raw:
        raw = _ESCAPE.sub(lambda escape: bytes([int(escape[1], 16)]), raw)
    return raw.decode(errors="replace")[: limits.LINE_CHARS]
