"""The prefixes that dmesg, journalctl, syslog and kmsg put before a message, told apart by shape."""

import re
from collections.abc import Callable, Collection, Iterator

from kernwatch.model.batches import KERNEL
from kernwatch.model.times import SECOND
from kernwatch.parsers.logfiles.dates import DateParser
from kernwatch.parsers.logfiles.entries import LEVELS, UNNAMED, Entry, compiled
from kernwatch.parsers.logfiles.sources import FABRIC_MANAGER, source_of, starts_with_process

INDENT = " \t>`\xa0\ufeff"  # what pasting adds; `cat` can leave a byte-order mark on any line
FURTHER_LINE = b" " * 15  # dmesg and journalctl indent a message's further lines by this much or more

_STAMP = re.compile(r"\[ *(\d{1,10}\.\d{1,9})(?: <[ \d.]+>)?\](?:\[ *[TC]\d+\])? ?")  # -d, caller id
_TAG = r"([^ :\[]++)(?:\[(\d++)\])?+:(?: ++|$|(?<=kernel:))"
_ISO = r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d"
_ZONE = r"(?:Z|[+-]\d\d:?\d\d)"

# The commonest form has a pattern to itself, for speed: `DATE HOST kernel: [STAMP] `.
# It takes only a stamp that is too long to be part of a process's name.
_KERN_LOG = re.compile(
    r"(\d{4}-[\d:.TZ+-]{15,30}|[A-Z][a-z][a-z] [ \d]\d \d\d:\d\d:[\d.]+) "
    r"([^ :]+) kernel: (?:\[(?=[ \d.]{12}) *(\d{1,10}\.\d{6})\] (?![ :]|\[(?![A-Za-z]{2}))|(?![\[ ]))",
    re.ASCII,
)
_DATE = (
    rf"(?:1 )?({_ISO}(,)?[\d.]*+{_ZONE}?(?: (?:UTC|GMT|[+-]\d{{4}})(?= ))?"  # a comma is dmesg's
    rf"|\w++\.? {_ISO} \S++"  # journalctl -o short-full
    r"|\d{9,10}\.\d++"  # journalctl -o short-unix
    r"|[^\s:\[]{1,16} ++(?:[^\s:]{1,16} ++){0,3}\d\d?:\d\d:\d\d[\d.]*+(?: [AP]M)?(?: \d{4}(?= \S++ \S+: ))?"
    r") ++(?:std(?:out|err) F )?"  # a container runtime's log file
)
_HOST = r"(?!\[|kern\.|\d\d:\d\d)(\S*[^\s:])"
_SENDER = rf"(?:{_HOST} ++)??(?:\w++\.\w++ )??{_TAG}"  # BusyBox adds `kern.warn`
_SENDER_5424 = r"(\S++) (\S++) (?:-|(\d++)) \S++ (?:-|(?:\[[^\]]*+\])++) ++"
_BRACKETED_DATE = r"\[([^\[\]]{0,40}?\d:\d\d[^\[\]<]{0,20}?| *+\+\d++\.\d++|<[ \d.]++>)(?: <[ \d.]++>)?\]:? ?"
_KMSG = r"(\d{1,4}),\d++,(\d{1,16}),[^;]*+;"
_PRIORITY = r"<(\d{1,4})>|(kern|user|daemon|auth\w*|syslog|local\d) *+: *+([a-z]++) *+: "  # dmesg -r, -x
_HOST_OR_FILE = r"([^\s:\[]++):(?:\d++:|( (?! )))?"  # `grep -Hn`; pdsh and `srun -l` add the space
_ODD_DATE = rf"(?:((?:(?!: ).){{0,64}}?) ++)??(?:{_HOST} ++)?(kernel|[^\s:\[]++(?=\[))(?:\[(\d++)\])?: ++"
_DAEMON_LEVEL = r"\[([A-Z]{4,7})\] \[tid \d++\] ?"  # after the date, in Fabric Manager's and IMEX's files
_CALLER = r"\[ *[TC]\d++\] ?"
_DECORATION = (
    r"(?:[-*+•|]|&gt;|\d{1,3}\.|\[(?:\.\.\.|…)\]) ++|\+(?=\[)"  # Markdown, an elided stamp, a diff
    r"|\d{1,9}(?:\t|-(?=\[))"  # `cat -n`, and the context of `grep -n`
    r"|\d{1,10}\.\d{6}\] "  # a selection that began inside the stamp
    r"|\S++ login: (?=\[)|(?:\*\*|\")(?=\[|NVRM: )"  # a serial console's prompt; bold or quoted text
    r"|\[(pod/[^\s\]]++)\] "  # kubectl logs --prefix
)
_MAX_PREFIXES = 4  # the most prefixes of one kind that a line may have gathered


class PrefixParser:
    """Reads any line on its own, so that forms may be mixed."""

    def __init__(self, dates: DateParser, units: Collection[str] = ()) -> None:
        self.daemon = FABRIC_MANAGER  # whose own log file this may be
        self._units = units
        self._wall = dates.wall
        self._forms: list[Callable[[str], Entry | None]] = [
            self._kern_log,
            self._dmesg,
            _kmsg,
            _tagged,
            self._journal_json,
            self._with_priority,
            self._dated,
        ]

    def read(self, line: str) -> Entry:
        line = line.lstrip(INDENT).rstrip("`")
        entry = (self._dmesg(line) if line[:1] == "[" else self._kern_log(line)) or self._unusual(line)
        if entry.text.startswith(("[", "kernel: ")):
            entry = self._without_second_prefix(entry)
        if entry.source != KERNEL and entry.source not in self._units:
            entry.source = None
        return entry

    def read_bytes(self, line: bytes) -> Entry:
        return self.read(line.decode(errors="replace").rstrip())

    def _unusual(self, line: str, layers: int = _MAX_PREFIXES) -> Entry:
        if line.startswith("NVRM: ") or starts_with_process(line):
            return Entry(line, bare=True)
        if layers and (match := compiled(_DECORATION).match(line)):
            entry = self._unusual(line[match.end() :].lstrip(INDENT), layers - 1)
            entry.log = match[1] or entry.log
            return entry
        return self._timed(line) or self._with_host_or_file(line) or self._untimed(line)

    def _without_second_prefix(self, entry: Entry) -> Entry:
        """A log that went through a second logger has two prefixes. The inner says when it happened."""
        for _ in range(_MAX_PREFIXES):
            if entry.source != KERNEL or starts_with_process(entry.text):
                break
            if inner := self._dmesg(entry.text) or _tagged(entry.text):
                entry.text, entry.source, entry.host = inner.text, inner.source, inner.host or entry.host
                entry.wall = inner.wall or entry.wall
                if inner.uptime is not None:
                    entry.uptime, entry.stamp = inner.uptime, inner.stamp
            elif caller := compiled(_CALLER).match(entry.text):
                entry.text = entry.text[caller.end() :]
            else:
                break
        return entry

    def _timed(self, line: str) -> Entry | None:
        for form in self._forms:
            if entry := form(line):
                return entry
        return None

    def _kern_log(self, line: str) -> Entry | None:
        if not (match := _KERN_LOG.match(line)):
            return None
        date, host, seconds = match.groups()
        stamp = int(seconds.replace(".", "")) if seconds else None
        return Entry(line[match.end() :].replace("#012", "\n"), KERNEL, host, self._wall(date), stamp, stamp)

    def _dmesg(self, line: str) -> Entry | None:
        if line[:1] != "[":
            return None
        if not (match := _STAMP.match(line)):
            return self._bracketed_date(line)
        uptime, text = round(float(match[1]) * SECOND), line[match.end() :]
        if "kernel: " in text or "]: " in text:  # journalctl -o short-monotonic
            if starts_with_process(line):
                return None
            sender = compiled(_SENDER).match(text)
            if sender and (sender[2] == KERNEL or sender[3]) and not starts_with_process(text):
                entry = _syslog_entry(sender[1], sender[2], sender[3], text[sender.end() :])
                entry.uptime, entry.stamp = uptime, uptime if entry.source == KERNEL else None
                return entry
        return Entry(text, KERNEL, None, None, uptime, uptime)

    def _bracketed_date(self, line: str) -> Entry | None:
        if not (date := compiled(_BRACKETED_DATE).match(line)):
            return None
        entry = Entry(line[date.end() :], wall=self._wall(date[1]))
        if "[tid " in entry.text and (level := compiled(_DAEMON_LEVEL).match(entry.text)):
            entry.text, entry.source = entry.text[level.end() :], self.daemon
            entry.level = LEVELS.get(level[1].lower(), LEVELS["crit"])
        elif entry.text.startswith("systemd") and (sender := compiled(_TAG).match(entry.text)) and sender[2]:
            entry = _syslog_entry(None, sender[1], sender[2], entry.text[sender.end() :])
            entry.wall = self._wall(date[1])
        return entry

    def _journal_json(self, line: str) -> Entry | None:
        if line[:1] != "{":
            return None
        from kernwatch.parsers.logfiles.journal_json import journal_entry

        return journal_entry(line, self._units)

    def _with_priority(self, line: str) -> Entry | None:
        if not (match := compiled(_PRIORITY).match(line)):
            return None
        rest = line[match.end() :]
        entry = self._timed(rest) if rest[:1] != "<" and not compiled(_PRIORITY).match(rest) else None
        entry = entry or Entry(rest)
        from_kernel = int(match[1]) < 8 if match[1] else match[2] == "kern"
        entry.synthetic = entry.source == KERNEL and not from_kernel
        entry.level = int(match[1]) & 7 if match[1] else LEVELS.get(match[3])
        return entry

    def _dated(self, line: str) -> Entry | None:
        if not (match := compiled(_DATE).match(line)):
            return None
        date, rest = match[1], line[match.end() :]
        sender = None if match[2] else compiled(_SENDER_5424 if line[:2] == "1 " else _SENDER).match(rest)
        if sender and (sender[1] or sender[3] or sender[2] == KERNEL):
            entry = _syslog_entry(sender[1], sender[2], sender[3], rest[sender.end() :])
        else:
            sender, entry = None, _syslog_entry(None, KERNEL, None, rest)
        entry.wall = round(float(date) * SECOND) if date.replace(".", "").isdecimal() else self._wall(date)
        entry.bare = not sender and entry.wall is None and entry.uptime is None  # prose with a time in it
        return entry

    def _with_host_or_file(self, line: str) -> Entry | None:
        for rest in without_host_or_file(line):
            if entry := self._timed(rest.text):
                entry.log = rest.log
                if rest.host and entry.host in UNNAMED:
                    entry.host = rest.host
                return entry
        return None

    def _untimed(self, line: str) -> Entry:
        if ("kernel: " in line or "]: " in line) and (match := compiled(_ODD_DATE).match(line)):
            date, host, tag, pid = match.groups()
            entry = _syslog_entry(host, tag, pid, line[match.end() :])
            entry.wall = self._wall(date) if date else None
            return entry
        return Entry(line, bare=True)


def without_host_or_file(line: str) -> Iterator[Entry]:
    """The line without a leading `host:` or `file:`, and then without both, as pdsh and grep add them."""
    if not (outer := compiled(_HOST_OR_FILE).match(line)):
        return
    host = outer[1] if outer[2] else None
    log = "" if outer[1].isdecimal() and not host else outer[1]  # `grep -n` on one file
    line = line[outer.end() :].lstrip(INDENT)
    yield Entry(line, host=host, log=log, bare=True)
    if host and (inner := compiled(_HOST_OR_FILE).match(line)) and not inner[2]:
        yield Entry(line[inner.end() :].lstrip(INDENT), host=host, log=f"{log}: {inner[1]}", bare=True)


def _tagged(line: str) -> Entry | None:
    return _syslog_entry(None, KERNEL, None, line[7:].lstrip()) if line.startswith("kernel:") else None


def _syslog_entry(host: str | None, tag: str | None, pid: str | None, text: str) -> Entry:
    source = source_of(tag, pid, text)
    entry = Entry(text.replace("#012", "\n"), source, host)
    if source == KERNEL and (match := _STAMP.match(entry.text)) and not starts_with_process(text):
        entry.uptime = entry.stamp = round(float(match[1]) * SECOND)
        entry.text = entry.text[match.end() :]
    return entry


def _kmsg(line: str) -> Entry | None:
    if not line[:1].isdigit() or not (match := compiled(_KMSG).match(line)):
        return None
    text, stamp = line[match.end() :], int(match[2])
    if "\\x" in text:
        escapes = compiled(r"(?:\\x[0-9a-f]{2})++")
        text = escapes.sub(
            lambda run: bytes.fromhex(run[0].replace("\\x", "")).decode(errors="replace"), text
        )
    facility, level = divmod(int(match[1]), 8)
    if facility and (sender := compiled(_TAG).match(text)) and sender[2]:  # systemd, before it has a journal
        return Entry(text[sender.end() :], source_of(sender[1], sender[2], ""), uptime=stamp, level=level)
    return Entry(text, KERNEL, None, None, stamp, stamp, synthetic=facility > 0, level=level)
