"""Reads one file into entries. Python touches only the prefilter's hits and their neighbours."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from itertools import chain, islice, repeat

from msgspec import structs

from kernwatch.model.batches import KERNEL
from kernwatch.model.times import SECOND
from kernwatch.parsers.logfiles import headers
from kernwatch.parsers.logfiles.blocks import PASTE_BYTES, Block
from kernwatch.parsers.logfiles.dates import DateParser
from kernwatch.parsers.logfiles.entries import BOOT_LINE, Entry, compiled, is_boot_line
from kernwatch.parsers.logfiles.file_names import is_standard_log, rotation
from kernwatch.parsers.logfiles.headers import LogSection
from kernwatch.parsers.logfiles.prefixes import FURTHER_LINE, INDENT, PrefixParser, without_host_or_file
from kernwatch.parsers.logfiles.sources import QUOTING_A_JOB, daemon_of, quotes_a_job
from kernwatch.parsers.logfiles.summary import ReadSummary
from kernwatch.parsers.logfiles.unknown_lines import Origin, UnknownLines
from kernwatch.parsers.logfiles.wrapped_lines import MOST_LINES, NVRM_PARAGRAPHS, Joiner
from kernwatch.parsers.messages import Parser
from kernwatch.parsers.prefilter import Prefilter, count_lines

NEARBY_LINES = 200  # how many lines to search for the start of a message, or for the end of a boot
COPIES = 16  # of a repeated message, so many are judged one by one; the last stands for the rest
SECTION = "section "  # starts the name of each log that a header opens
REPORT_SECTION = f"{SECTION}of a bug report "

_PREFIX_BYTES = 8  # if the next line starts with the same bytes, it is a new line and not a wrapped one
_REPEATED = "message repeated "
_REPEAT = r"(?s)message repeated (\d{1,9}) times: \[ ?(?:\[[ \d.]+\] )?(.*)\]"
_SPECIAL = (*NVRM_PARAGRAPHS, _REPEATED)
_MARKER = r"(?:(\S+): ?)?-- (?:Boot (\w+)|Reboot) --"
# In the journal's JSON, a line that a user wrote to kmsg lacks its first word, and so perhaps its literal.
_WRITTEN_BY_A_USER = [f'"SYSLOG_FACILITY"{colon}"1"' for colon in (":", ": ", " : ")]

# The parser must be made with these.
LITERALS = (
    *(*NVRM_PARAGRAPHS, BOOT_LINE, "-- Boot ", "-- Reboot --"),
    *(*QUOTING_A_JOB, *headers.LITERALS, *_WRITTEN_BY_A_USER),
)


class FileReader:
    """Give it a file's blocks in order. While `entries` is paused, it can look around the latest one."""

    def __init__(
        self,
        path: str,
        parser: Parser,
        dates: DateParser,
        summary: ReadSummary,
        unknown: UnknownLines | None = None,
        every_line: bool = False,
    ) -> None:
        self.host: str | None = None  # from a bug report's header, whatever its lines say
        self.sections: dict[str, LogSection] = {}  # by the name of their log
        self.failures: dict[str, str] = {}  # why a parallel shell got no log, by host
        self._path = rotation(path)[0]
        self._parser = parser
        self._dates = dates
        self._summary = summary
        self._unknown = unknown
        self._every_line = every_line
        self._scope = f"file{summary.files}"  # ids from `-- Boot ID --` markers compare only within a file
        self._prefixes = PrefixParser(dates, parser.units)
        self._prefixes.daemon = daemon_of(path)
        self._read = self._prefixes.read_bytes
        self._is_report = False
        self._section = ""
        self._section_line = 0
        self._skipping = False
        self._boots: dict[str, str] = {}  # the latest `-- Boot` marker's id, by the lines' prefix
        self._prefixed = False
        self._job_stamp: bytes | None = None  # of the latest message that quotes a job
        self._block = Block(b"", 0, 0, 0)
        self._joiner = Joiner(self._block, self._prefixes, parser)
        self._start = 0  # of the latest entry's line
        self._resume = 0  # the lines before this position have been joined to an earlier one
        self._joined: set[bytes] = set()  # recent lines that were read as part of an earlier one
        self._counted = (0, 0)  # a position in the block, and how many lines precede it
        self._words: list[int] = []  # the ends of lines with a trouble word, until they are counted

    def entries(self, block: Block) -> Iterator[Entry]:
        data, first, last = block.data, block.start, block.end
        read, previous = self._prefixes.read, -1
        further = FURTHER_LINE.decode()  # `in` is several times as fast on text as on bytes
        for start, end in self._hits(block):
            earlier, previous = previous, start
            if not first <= start < last or start < self._resume:
                continue
            self._start, raw = start, data[start:end]
            line = raw.decode(errors="replace")
            if further in line and (head := self._joiner.first_line(start, end)):
                yield from self._further_line(raw, *head, head_was_hit=earlier >= head[0])
                continue
            line = line.rstrip()
            if self._is_report and (heading := compiled(headers.REPORT_LINE).fullmatch(line.lstrip(INDENT))):
                yield from self._report_line(*heading.groups())
            elif self._skipping:
                self._summary.note_quoted(line)
            elif self._job_stamp and self._job_stamp in raw:
                self._summary.note_unread(line)
            elif (entry := read(line)).bare:
                yield from self._without_prefix(entry, end)
            elif entry.source is None:
                self._summary.note_quoted(entry.text)
            elif (
                entry.log
                or not data.startswith(raw[:_PREFIX_BYTES], end + 1)
                or entry.text.startswith(_SPECIAL)
                or self._boots
                or self._section
                or "]" in entry.text
                or "'/" in entry.text
            ):
                yield from self._completed(entry, end)
            else:
                yield entry
        self._count_unknown(last)
        self._joined.intersection_update(block.after(last - 1) if self._joined else ())

    def line_number(self) -> int:
        position, lines = self._counted
        lines += count_lines(self._block.data[position : self._start])
        lines -= count_lines(self._block.data[self._start : position])
        self._counted = self._start, lines
        return lines + 1

    def last_lines(self) -> Iterator[Entry]:
        """The latest block's last line with a time, for each log in it."""
        block = self._block
        if self._prefixed:
            last = {
                line.partition(b":")[0]: line for line in block.data[block.start : block.end].splitlines()
            }
            yield from self._timed(last.values())
        yield from self._tick(block.before(block.end))

    def last_before(self, entry: Entry) -> Entry | None:
        """The host's last line before the reboot, or the step back in time, that this entry shows."""
        holding = "\n" if self._section else entry.host or entry.log or "\n"
        lines = self._block.before(self._start, holding.encode())
        in_section = self.line_number() - self._section_line if self._section else NEARBY_LINES
        for line in self._timed(islice(lines, min(in_section, NEARBY_LINES))):
            if (line.host, line.log) == (entry.host, entry.log) and _clock_jumps_between(line, entry):
                return line.tick(line.host)
        return None

    def _hits(self, block: Block) -> list[tuple[int, int]]:
        """Start on a block, and return the lines to read, those in its context too."""
        data = block.data
        if not self._block.data:
            self._is_report = any(sign in data[:PASTE_BYTES] for sign in headers.REPORT_SIGNS)
        self._block, self._counted, self._resume = block, (block.start, block.lines_before), 0
        self._joiner = Joiner(block, self._prefixes, self._parser)
        if self._every_line:
            return [line.span() for line in compiled(rb".+").finditer(data)]
        hits, words = block.found or self._parser.prefilter.search(data)
        more = list(Prefilter(headers.REPORT_LITERALS).lines(data)) if self._is_report else []
        if len(data) <= PASTE_BYTES and not block.lines_before:
            more += self._joiner.wrapped_lines()
        if self._unknown:
            if more or not block.start:  # a level is searched for with the line feed before it
                words = sorted({data.find(b"\n"), *words}.difference(end for _, end in chain(hits, more)))
            self._words = words[bisect_left(words, block.start) :]
        return sorted({*hits, *more}) if more else hits

    def _count_unknown(self, before: int) -> None:
        """Hand over the lines with a trouble word, up to this position."""
        count = bisect_left(self._words, before)
        if count and self._unknown and not self._skipping:
            data, find = self._block.data, self._block.data.rfind
            lines = [data[find(b"\n", 0, end) + 1 : end] for end in self._words[:count]]
            if self._joined:
                lines = [line for line in lines if line not in self._joined]
            self._unknown.add_lines(lines, Origin(self._path, self._section), self._as_kernel_line)
        del self._words[:count]

    def _as_kernel_line(self, line: bytes) -> Entry:
        """A line with no prefix is the kernel's only in a log that has none. Elsewhere it is prose."""
        entry = self._read(line)
        if entry.bare and (self._is_report or any(self._tick(self._block.after(self._block.start - 1)))):
            entry.source = None
        return self._with_log_and_boot(entry)

    def _timed(self, lines: Iterable[bytes]) -> Iterator[Entry]:
        """Without the lines that a job may have written, since a forged time would end a fault."""
        for line in lines:
            if FURTHER_LINE in line and self._joiner.is_indented(line):
                continue
            if self._job_stamp and self._job_stamp in line:
                continue
            entry = self._read(line)
            if entry.wall is not None or entry.uptime is not None:
                yield self._with_log_and_boot(entry)

    def _tick(self, lines: Iterable[bytes]) -> Iterator[Entry]:
        """From the first of these lines that has a time, if one has."""
        return (line.tick(line.host) for line in islice(self._timed(islice(lines, NEARBY_LINES)), 1))

    def _with_log_and_boot(self, entry: Entry) -> Entry:
        entry.host = self.host or entry.host
        entry.boot = entry.boot or self._boots.get(entry.log)
        entry.log = entry.log or self._section
        return entry

    def _completed(self, entry: Entry, end: int) -> Iterator[Entry]:
        self._prefixed |= bool(entry.log)
        if quotes_a_job(entry.text):
            # Where each line of a message gets a prefix of its own, only the stamp shows that it is one.
            stamp = compiled(rb"\[ *\d+\.\d{6}\]").search(self._block.data, self._start, end)
            self._job_stamp = stamp[0] if stamp and entry.stamp else None
        elif "\n" not in entry.text:
            self._join_further_lines(entry, end)
        self._with_log_and_boot(entry)
        if not (entry.text.startswith(_REPEATED) and (match := compiled(_REPEAT).match(entry.text))):
            return iter([entry])
        times, entry.text = int(match[1]), match[2]
        copies = min(times, COPIES) - 1
        return chain(repeat(entry, copies), [structs.replace(entry, times=times - copies)] if times else [])

    def _join_further_lines(self, entry: Entry, end: int) -> None:
        block, first = self._block, entry.text
        is_usual = not entry.log and not first.startswith(NVRM_PARAGRAPHS)
        if is_usual and block.data.startswith(block.data[self._start : end][:_PREFIX_BYTES], end + 1):
            return
        entry.text, joined = self._joiner.whole_message(entry, self._start, end)
        self._resume = end + sum(len(line) + 1 for line in islice(block.after(end), joined))
        if entry.text != first:
            following = islice(block.after(end), MOST_LINES)
            self._joined.update(line for line in following if self._read(line).text[-30:] in entry.text)

    def _further_line(self, line: bytes, start: int, end: int, head_was_hit: bool) -> Iterator[Entry]:
        """It is no message of its own, whatever it looks like: a job can put a line feed in a name."""
        head, own = self._read(self._block.data[start:end]), self._read(line.partition(FURTHER_LINE)[2])
        if self._skipping or head.source is None or quotes_a_job(head.text):
            self._summary.note_quoted(own.text)
        elif own.bare and own.text.startswith("NVRM: Xid") and head.text[:5] in ("NVRM:", ""):
            yield self._with_log_and_boot(structs.replace(head, text=own.text))
        else:
            if own.bare and own.text.startswith("NVRM: Xid"):  # no message takes such a line in
                self._summary.note_unread(own.text)
            if not head_was_hit:
                self._start = start
                yield from self._completed(head, end)

    def _without_prefix(self, entry: Entry, end: int) -> Iterator[Entry]:
        text = entry.text
        following = (line.decode(errors="replace").strip(f"{INDENT}\r") for line in self._block.after(end))
        if self._joiner.follows_a_job(self._start, end):
            self._summary.note_unread(text)
        elif "-- " in text and (marker := compiled(_MARKER).fullmatch(text)):
            yield from self._reboot(marker[1] or "", marker[2] or f"line-{self.line_number()}")
        elif not self._is_report and (section := headers.section_at(text, list(islice(following, 2)))):
            yield from self._open_section(SECTION, section)
        elif failure := headers.failure_in(text):
            hosts = [failure[0]] if failure[0] else self.sections.get(self._section, LogSection()).hosts
            self.failures = dict.fromkeys(hosts, failure[1]) | self.failures
        elif text.startswith(BOOT_LINE) and self._among_timed_lines(end):
            return  # it is /proc/version, pasted beside the log
        elif (continued := self._joiner.message_above(self._start)) is not None:
            if continued.source != KERNEL:
                self._summary.note_quoted(text)
            elif not continued.text.startswith(NVRM_PARAGRAPHS):
                yield self._with_log_and_boot(structs.replace(continued, text=text))
        elif known := self._first_recognised(chain([entry], without_host_or_file(text)), end):
            yield known
        else:
            self._summary.note_unread(text)
            if self._unknown:
                self._words.insert(bisect_left(self._words, end), end)

    def _among_timed_lines(self, end: int) -> bool:
        return any(
            any(self._tick(lines)) for lines in (self._block.before(self._start), self._block.after(end))
        )

    def _first_recognised(self, candidates: Iterable[Entry], end: int) -> Entry | None:
        """A line with no syslog tag is taken to be from whichever source has a rule that matches it."""
        for candidate in candidates:
            entry = next(self._completed(candidate, end), candidate)
            for entry.source in (KERNEL, *self._parser.units):
                if is_boot_line(entry.text) or self._parser.parse(entry.line()):
                    return entry
        return None

    def _reboot(self, prefix: str, boot: str) -> Iterator[Entry]:
        self._boots.setdefault(prefix, f"{self._scope} first")
        yield from self._tick(self._block.before(self._start, prefix.encode() or b"\n"))
        self._boots[prefix] = f"{self._scope} {boot}"

    def _open_section(self, kind: str, section: LogSection) -> Iterator[Entry]:
        is_preamble = self._is_report and not self._section  # its `Date: ...` would pass for a host's line
        if not (self._skipping or is_preamble):
            yield from self._tick(islice(filter(bytes.strip, self._block.before(self._start)), 1))
        self._count_unknown(self._start)
        self._dates.rewind()
        self._section_line, self._job_stamp = self.line_number(), None
        self._section, self._boots = f"{kind}{self._section_line}", {}
        self.sections[self._section] = section

    def _report_line(
        self, host: str | None, date: str | None, boot: str | None, copied: str | None
    ) -> Iterator[Entry]:
        if host:
            self.host = host
        elif date:
            if self.host is None:  # only the report's own date comes before `uname`
                self._dates.saved_on(date)
        else:
            yield from self._open_section(REPORT_SECTION, LogSection())
            # /proc/version, Xorg's log and the installer's hold lines that would pass for another boot's.
            self._skipping = copied is not None and not (
                copied.startswith("/var/log/") and is_standard_log(copied)
            )
            self._prefixes.daemon = daemon_of(copied or "")
            self._boots = {"": f"{self._scope} back{boot}"} if boot else {}


def _clock_jumps_between(before: Entry, entry: Entry) -> bool:
    if before.stamp is not None and entry.stamp is not None and before.stamp > entry.stamp + SECOND:
        return True
    if before.wall is None or entry.wall is None:
        return False
    booted = entry.wall - (entry.stamp or 0)
    return before.wall < booted - 5 * SECOND or before.wall > entry.wall + 2 * SECOND
