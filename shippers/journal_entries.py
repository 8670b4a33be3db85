"""Which journal entries are shipped, and how each becomes a line."""

import heapq
import re
from operator import attrgetter

from kernwatch.model import limits
from kernwatch.model.batches import Gap, Line
from kernwatch.model.times import SECOND
from kernwatch.shippers.clocks import StampClock
from kernwatch.shippers.journal_index import Cursor, Reader
from kernwatch.shippers.kmsg import attributed
from kernwatch.shippers.log_chunk import READ_LINES

# Reading an entry's timestamps costs as much as its text, so kernel lines this close together share one read.
RUN = SECOND

# The first stamp, its receipt, the wall time of boot, and each line's stamp, bytes, `synthetic` and level.
_Run = tuple[int, int, int, list[tuple[int, bytes, bool, int | None]]]

_LEVELS = {b"%d" % level: level for level in range(8)}
_MISSED = re.compile(r"Missed (\d{1,18}) kernel messages")


def select_entries(reader: Reader, boot: str, units: tuple[str, ...]) -> None:
    """Each match rests on a field that starts with an underscore, which only journald can set."""
    reader.flush_matches()
    reader.add_match("_TRANSPORT=kernel", "_TRANSPORT=driver")
    reader.add_disjunction()
    # libsystemd tries every name on every entry, so list only those that can exist. A unit's full name ends
    # in its type: a name without a dot needs `.service`, and one such as `data.mount` may be full already.
    names = [f"{unit}.service" for unit in units] + [unit for unit in units if "." in unit]
    reader.add_match(*(f"_SYSTEMD_UNIT={name}" for name in names))
    reader.add_disjunction()
    reader.add_match("_PID=1", *(f"UNIT={name}" for name in names))  # what systemd says of them
    reader.add_conjunction()
    reader.add_match(_BOOT_ID=boot)


def read_entries(reader: Reader, clock: StampClock) -> list[Line | Gap] | None:
    """The next items, in time order. None at the end.

    The private calls skip the conversion of every field, which is most of what plain iteration costs.
    """
    step, get = reader._next, reader._get
    runs: list[_Run] = []
    others: list[Line | Gap] = []
    last_stamp = run_ends = 0
    for count in range(READ_LINES):
        if not step():
            if not count:
                return None
            break
        try:
            stamp = int(get("_SOURCE_MONOTONIC_TIMESTAMP"))  # journald sets it on what it read from kmsg
            try:
                synthetic = get("SYSLOG_FACILITY") != b"0"
            except KeyError:  # what user space writes always has one
                synthetic = False
            message = _written_message(reader) if synthetic else get("MESSAGE")
        except (KeyError, ValueError, OSError):
            others += _other_item(reader)
            continue
        try:
            level = _LEVELS[get("PRIORITY")]
        except (KeyError, OSError):
            level = None
        if not last_stamp <= stamp < run_ends:
            received, run_ends = reader._get_monotonic()[0], stamp + RUN
            runs.append((stamp, received, reader._get_realtime() - received, lines := []))
        lines.append((stamp, message, synthetic, level))
        last_stamp = stamp
    items = _dated(runs, clock)
    return list(heapq.merge(items, others, key=attrgetter("mono"))) if others else items


def _dated(runs: list[_Run], clock: StampClock) -> list[Line | Gap]:
    starts = clock.date([run[0] for run in runs], [run[1] for run in runs])
    longest = limits.LINE_CHARS
    items = [
        Line(
            text=message.decode() if len(message) <= longest and message.isascii() else _text(message),
            mono=(mono := start + stamp - first),
            wall=booted + mono,
            stamp=stamp,
            synthetic=synthetic,
            level=level,
        )
        for (first, _, booted, lines), start in zip(runs, starts, strict=True)
        for stamp, message, synthetic, level in lines
    ]
    return [attributed(line) if line.synthetic else line for line in items]


def _text(value: bytes) -> str:
    return value.decode(errors="replace")[: limits.LINE_CHARS]


def _field(reader: Reader, name: str) -> str:
    try:
        return _text(reader._get(name))
    except (KeyError, OSError):  # absent, or damaged by a crash
        return ""


def _written_message(reader: Reader) -> bytes:
    """journald takes the first word of what user space wrote to kmsg for a program's name. Put it back."""
    name, pid, text = (_field(reader, key) for key in ("SYSLOG_IDENTIFIER", "SYSLOG_PID", "MESSAGE"))
    if name:
        text = f"{name}[{pid}]: {text}" if pid else f"{name}: {text}"
    return text.encode()


def _other_item(reader: Reader) -> list[Line | Gap]:
    """A unit's line, journald's own report of a gap, or a kernel line that lacks a field."""
    text, transport = _field(reader, "MESSAGE"), _field(reader, "_TRANSPORT")
    _, seq, received, wall, _ = Cursor.parse(reader._get_cursor())
    if transport == "driver":
        if not (missed := _MISSED.fullmatch(text)):
            return []
        reason, position = "journald missed kernel messages", f"journal {received} {seq}"
        return [Gap(mono=received, wall=wall, position=position, reason=reason, lost=int(missed[1]))]
    if not text:
        return []
    level = _LEVELS.get(_field(reader, "PRIORITY").encode())
    if transport == "kernel":
        synthetic = _field(reader, "SYSLOG_FACILITY") not in ("0", "")
        return [Line(text=text, mono=received, wall=wall, stamp=received, synthetic=synthetic, level=level)]
    # The kernel notes when a datagram was sent, so the time that it waited for journald is known.
    sent = _field(reader, "_SOURCE_REALTIME_TIMESTAMP")
    waited = min(max(wall - int(sent), 0), received) if sent.isdecimal() else 0
    about = _field(reader, "UNIT") if _field(reader, "_PID") == "1" else ""
    unit = (about or _field(reader, "_SYSTEMD_UNIT")).removesuffix(".service")
    return [
        Line(
            text=text,
            mono=received - waited,
            wall=wall - waited,
            source=unit,
            stamp=received,
            seq=seq,
            level=level,
        )
    ]
