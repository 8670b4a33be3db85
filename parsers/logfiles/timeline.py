"""Merges one node's runs into time order. A line that is in several logs counts once."""

import heapq
from bisect import bisect
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, repeat

from msgspec import structs

from kernwatch.model.times import DAY, HOUR, MINUTE, SECOND
from kernwatch.parsers.logfiles.entries import Entry, is_boot_line
from kernwatch.parsers.logfiles.runs import Run

SKEW = 2 * SECOND  # between two loggers' dates for one line
DRIFT = HOUR  # between a date, and a stamp that was turned into one
LOGGER_DELAY = 5 * MINUTE  # a syslog daemon dates the boot's first lines by when it started itself
LONG_AGO = 365 * DAY  # a file that is older than its node's logs by this much has lost its true time

Clock = Callable[[Entry], int]
Span = tuple[int, int, Iterable[Entry]]  # its first time, its last, and the entries
Match = tuple[int, int, bool]  # a line in two logs: its date, its uptime, and whether both have its stamp


def timeline(runs: list[Run], date_all: bool = False) -> Iterator[Entry]:
    """What has dates, in their order; then what has none, in the order given.

    With `date_all`, what has none is taken to end when its file was last written.
    """
    if len(runs) == 1 and not date_all:
        return iter(runs[0])
    dated = [run for run in runs if run.first.wall is not None]
    undated = [run for run in runs if run.first.wall is None]
    overlapping = len({run.log for run in runs}) > 1
    spans: list[Span] = [
        (_wall(run.first), _wall(run.last), _redated(run) if overlapping else run) for run in dated
    ]
    rest: list[Span] = []
    booted = None
    for group in reversed(_same_boot(undated)):
        entries = _merged([(_uptime(run.first), _uptime(run.last), run) for run in group], _uptime, 0)
        first, last = min(_uptime(run.first) for run in group), max(_uptime(run.last) for run in group)
        if dated:  # with no other clue, a boot ends where the next in order starts, if that one has a date
            before_next = booted and booted - SECOND - last
            booted = _booted_at(group, last, dated) or _booted_by_file(group[0], last, dated) or before_next
        if booted:
            spans.append((booted + first, booted + last, _dated(entries, booted)))
        else:
            rest.insert(0, (first, last, entries))
    merged = _merged(spans, _wall, SKEW if len(spans) == len(dated) else DRIFT)
    if date_all and undated:
        return chain(merged, *_ending_at(max(run.saved for run in undated), rest))
    return chain(merged, *(entries for _, _, entries in rest))


def _redated(entries: Iterable[Entry]) -> Iterator[Entry]:
    """A syslog daemon gives a boot's first lines the time at which it started. Their stamps know better."""
    early: list[Entry] = []
    for entry in chain(entries, [None]):
        is_early = entry is not None and entry.stamp is not None and entry.stamp < LOGGER_DELAY
        if early and not (entry and is_early and _is_same_start(early[-1], entry) and len(early) < 10_000):
            booted = min(_wall(each) - _uptime(each) for each in early)
            for each in early:
                is_late = _wall(each) > booted + _uptime(each) + SKEW
                yield structs.replace(each, wall=booted + _uptime(each)) if is_late else each
            early = []
        if entry and is_early:
            early.append(entry)
        elif entry:
            yield entry


def _is_same_start(before: Entry, entry: Entry) -> bool:
    gap = _uptime(entry) - _uptime(before)
    return gap >= 0 and abs(_wall(entry) - _wall(before)) <= gap + SKEW


def _booted_by_file(run: Run, uptime: int, dated: list[Run]) -> int | None:
    """Date a boot that shares no line with the dated logs, if it is known not to be the latest."""
    first, last = min(_wall(each.first) for each in dated), max(_wall(each.last) for each in dated)
    if run.is_crash_dump:  # it was saved just before the next boot, or early in it
        ended = max((start for start in _starts(dated) if start <= run.saved + LOGGER_DELAY), default=first)
        return ended - SECOND - uptime
    return run.saved - uptime if first - LONG_AGO < run.saved < last - DRIFT else None


def _ending_at(end: int, boots: list[Span]) -> list[Iterable[Entry]]:
    """Date these boots back to back."""
    dated: list[Iterable[Entry]] = []
    for _, last, entries in reversed(boots):
        end -= last
        dated.insert(0, _dated(entries, end))
        end -= LOGGER_DELAY
    return dated


def _wall(entry: Entry) -> int:
    return entry.wall or 0


def _uptime(entry: Entry) -> int:
    return entry.uptime or 0


def _same_boot(runs: list[Run]) -> list[list[Run]]:
    """Group the undated runs that are parts or copies of one boot's log."""
    groups: list[list[Run]] = []
    for run in runs:
        if (groups and all(_continues(run, other) for other in groups[-1][-8:])) or (
            groups and _shares_a_line(run, groups[-1])
        ):
            groups[-1].append(run)
        else:
            groups.append([run])
    return groups


def _continues(run: Run, other: Run) -> bool:
    """Within one log, a run ends because the stamps went back. Across logs, only a clash shows a reboot."""
    if run.log == other.log or None in (run.first.uptime, other.first.uptime):
        return False
    if run.is_crash_dump != other.is_crash_dump:
        return False
    if _uptime(run.last) < _uptime(other.first):  # a dump's parts come newest first
        return run.is_crash_dump or not is_boot_line(run.first.text)
    return _uptime(run.first) > _uptime(other.last)


def _shares_a_line(run: Run, group: list[Run]) -> bool:
    both = [*group[-8:], run]
    mine, theirs = {run.fingerprint()}, {other.fingerprint() for other in both[:-1]}
    return any(
        (entry.stamp, entry.text) in (theirs if each is run else mine) for each in both for entry in each
    )


def _booted_at(group: list[Run], last: int, dated: list[Run]) -> int | None:
    """Date a boot that has only stamps, by a line that a dated log has too: usually the latest."""
    tail = deque((entry for run in group for entry in run if entry.text and entry.uptime), maxlen=1000)
    by_text = {entry.text: _uptime(entry) for entry in tail}
    stamped = {(entry.stamp, entry.text) for entry in tail}
    matches = (
        (_wall(entry), entry.stamp or by_text[entry.text], entry.stamp is not None)
        for entry in chain(*dated)
        if entry.text in by_text and (entry.stamp is None or (entry.stamp, entry.text) in stamped)
    )
    if group[0].is_crash_dump:
        return _dump_booted_at(matches, last, group[0].saved, _starts(dated))
    latest = max(matches, default=None)
    return latest and latest[0] - latest[1]


def _dump_booted_at(matches: Iterable[Match], died: int, saved: int, starts: list[int]) -> int | None:
    """Other boots repeat some of a dump's lines, so the latest match may be in the wrong one.

    `died` is the uptime of the dump's last line. The best match has the same stamp; failing that, it agrees
    with its boot's start, comes late in the dump, and is in a boot that ended before the dump was saved.
    """
    slack, fits = died // 1000, []  # stamps drift from dates
    for wall, uptime, is_stamped in matches:
        booted, following = wall - uptime, bisect(starts, wall)
        is_on_time = not following or abs(booted - starts[following - 1]) < LOGGER_DELAY + slack
        is_telling = is_on_time and uptime > LOGGER_DELAY  # every boot starts with the same lines
        down_for = starts[following] - booted - died if following < len(starts) else None
        is_before_next = down_for is not None and down_for > -SKEW - slack
        ends_in_time = is_before_next and booted + died < saved + LOGGER_DELAY + slack
        if is_stamped or is_telling or ends_in_time:
            fits.append((is_stamped, is_on_time, uptime, ends_in_time, -abs(down_for or 0), booted))
    return max(fits)[-1] if fits else None


def _starts(dated: list[Run]) -> list[int]:
    return sorted(_wall(entry) for entry in chain(*dated) if is_boot_line(entry.text))


def _dated(entries: Iterable[Entry], booted: int) -> Iterator[Entry]:
    return (structs.replace(entry, wall=max(booted + _uptime(entry), 0)) for entry in entries)


def _merged(spans: list[Span], clock: Clock, slack: int) -> Iterable[Entry]:
    """Chain spans that do not overlap, such as rotated files, into streams. Then merge the streams."""
    streams: list[list[Iterable[Entry]]] = []
    ends: list[tuple[int, int]] = []  # a heap of each stream's last time
    for first, last, entries in sorted(spans, key=lambda span: span[0]):
        if ends and ends[0][0] < first:
            stream = heapq.heappop(ends)[1]
        else:
            stream = len(streams)
            streams.append([])
        streams[stream].append(entries)
        heapq.heappush(ends, (last, stream))
    if len(streams) == 1:
        return chain(*streams[0])
    numbered = [zip(chain(*stream), repeat(number)) for number, stream in enumerate(streams)]
    # Of two copies, the one that names its boot goes first, so that the line lands in that boot.
    return _without_copies(
        heapq.merge(*numbered, key=lambda pair: (clock(pair[0]), not pair[0].boot)), clock, slack
    )


class _Copies:
    """The recent occurrences of one text, and how many of them each stream has shown."""

    def __init__(self) -> None:
        self.seen: deque[tuple[int, int | None]] = deque()  # time and stamp
        self.forgotten = 0
        self.shown: dict[int, int] = {}

    def is_new(self, stream: int, time: int, stamp: int | None, slack: int) -> bool:
        while self.seen and self.seen[0][0] < time - slack:
            self.seen.popleft()
            self.forgotten += 1
        index = max(self.shown.get(stream, 0) - self.forgotten, 0)
        while index < len(self.seen) and stamp and (self.seen[index][1] or stamp) < stamp:
            index += 1
        new = index == len(self.seen) or bool(stamp and (self.seen[index][1] or stamp) != stamp)
        if new:
            self.seen.append((time, stamp))
        self.shown[stream] = self.forgotten + (len(self.seen) if new else index + 1)
        return new


def _without_copies(entries: Iterable[tuple[Entry, int]], clock: Clock, slack: int) -> Iterator[Entry]:
    """Drop a line that another stream has shown. Its tick stays, as it may add a stamp or a boot id."""
    recent: dict[str, _Copies] = {}
    older: dict[str, _Copies] = {}
    rotate_at = 0
    for entry, stream in entries:
        time = clock(entry)
        if time > rotate_at:
            recent, older, rotate_at = {}, recent, time + slack
        key = entry.text.strip()
        copies = recent[key] = recent.get(key) or older.get(key) or _Copies()
        yield entry if copies.is_new(stream, time, entry.stamp, slack) else entry.tick(entry.host)
