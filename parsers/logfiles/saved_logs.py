"""Reads saved logs into batches for the engine. The rest of this folder is its steps."""

import os
from collections.abc import Callable, Iterator, Sequence
from copy import copy
from itertools import chain

from kernwatch.model.batches import KERNEL
from kernwatch.model.errors import ConfigError
from kernwatch.model.settings.rules import Rules
from kernwatch.model.signals import Signal
from kernwatch.model.times import LATEST, micros
from kernwatch.parsers.logfiles.blocks import Block, Blocks
from kernwatch.parsers.logfiles.boots import Batch, BootSplitter
from kernwatch.parsers.logfiles.dates import DateParser
from kernwatch.parsers.logfiles.entries import UNNAMED, Entry, compiled
from kernwatch.parsers.logfiles.file_names import HOSTNAME_FILE, is_crash_dump, log_name, rotation
from kernwatch.parsers.logfiles.files import File, files_at
from kernwatch.parsers.logfiles.headers import LogSection
from kernwatch.parsers.logfiles.is_log import Survey
from kernwatch.parsers.logfiles.newest_first import is_newest_first, oldest_first
from kernwatch.parsers.logfiles.node_names import NodeNames
from kernwatch.parsers.logfiles.proof import Blank, unseen
from kernwatch.parsers.logfiles.reader import LITERALS, SECTION, FileReader
from kernwatch.parsers.logfiles.runs import Run, RunSplitter, Spool
from kernwatch.parsers.logfiles.search_ahead import LARGE_BYTES, searched_ahead
from kernwatch.parsers.logfiles.storms import STORM_LINES, folded
from kernwatch.parsers.logfiles.summary import ReadSummary
from kernwatch.parsers.logfiles.timeline import timeline
from kernwatch.parsers.logfiles.unknown_lines import WORDS, Origin, UnknownLines
from kernwatch.parsers.messages import Parser

BLOCKS_TO_FIND_A_LOG = 64  # a file with no log line in its first 32 MB is none

OnSignal = Callable[[str, int, str | None, Signal], None]  # the file, the line's number, its host


class SavedLogs:
    """Call `read`, then take the batches.

    With `unknown_lines`, the summary gets the apparent trouble that no rule reads. With `for_history`,
    batches hold every kernel line, and a log with no dates is dated by its file. `progress` is told how many
    lines have been read.
    """

    def __init__(
        self,
        rules: Rules,
        node: str | None,
        progress: Callable[[int], None] | None = None,
        unknown_lines: bool = False,
        for_history: bool = False,
    ) -> None:
        self._rules = rules
        self._node = node
        self._progress = progress
        self._for_history = for_history
        self._unknown = UnknownLines() if unknown_lines else None
        self._parser = Parser(rules.patterns, [*LITERALS, *WORDS * unknown_lines])
        self._dates = DateParser()
        self._spool = Spool()
        self._names = NodeNames(node)
        self._sections: dict[Origin, LogSection] = {}
        self._with_kernel_lines: list[str] = []
        self._blanks: list[Blank] = []
        self._empty: list[str] = []  # a sentence for each empty file that the user named
        self.summary = ReadSummary(assumed=self._dates.assumed)

    def read(self, paths: Sequence[str], on_signal: OnSignal | None = None) -> None:
        """`on_signal` sees each signal as its file has it, before any repeat is dropped."""
        bytes(16 << 20)  # freeing this raises glibc's mmap threshold, so that blocks reuse memory
        for path in sorted(set(paths), key=rotation):
            for file in files_at(path):
                if not file.is_loose and log_name(file.path) == HOSTNAME_FILE:
                    self._read_hostname(file)
                else:
                    self._read_file(file, on_signal)
        summary = self.summary
        summary.has_kernel_lines = bool(self._with_kernel_lines)
        blind = [blank.sentence for blank in unseen(self._blanks, self._with_kernel_lines)]
        if not summary.files:
            nothing = (
                f"found no kernel log in {', '.join(paths)}; save the output of `dmesg` or `journalctl -k`."
            )
            raise ConfigError([*self._empty, *summary.unseen, *blind, nothing][0])
        summary.warnings += (sentence for sentence in self._empty if sentence not in blind)
        summary.unseen += blind if summary.has_kernel_lines else []

    def batches(self) -> Iterator[Batch]:
        """Node by node, and each node's in order."""
        summary, grace = self.summary, micros(self._rules.links.boot_grace_s)
        splitter = BootSplitter(self._parser, grace, summary, self._unknown, self._for_history)
        nodes = self._names.by_node()
        for node, runs in nodes.items():
            for run in runs:
                if run.first.wall is None and run.first.text:
                    (summary.untimed if run.last.uptime is None else summary.undated).add(node)
            entries = timeline(runs, self._for_history)
            may_be_storm = not self._for_history and sum(run.size for run in runs) > STORM_LINES
            yield from splitter.batches(node, folded(entries) if may_be_storm else entries)
        if self._for_history and (summary.undated or summary.untimed):
            summary.assumed.add("date")
        if self._unknown:
            summary.unknown = self._unknown.kinds(self._nodes_of)
        summary.nodes = len({*nodes, *(kind.node for kind in summary.unknown)})

    def close(self) -> None:
        self._spool.close()

    def _read_file(self, file: File, on_signal: OnSignal | None) -> None:
        self._dates.open_log(file.saved_s)
        source, survey = Blocks(file.chunks), Survey(file)
        reader = FileReader(
            file.path, self._parser, self._dates, self.summary, self._unknown, self._for_history
        )
        splitter = RunSplitter(str(self.summary.files), reader, self._spool)

        def is_log() -> bool:
            return survey.is_log or (not source.has_nul and any(run.first.text for run in splitter.runs))

        blocks = self._surveyed(source, survey, is_log)
        is_searched = not self._for_history  # a history takes every line
        if is_searched and file.descriptor is not None and os.fstat(file.descriptor).st_size >= LARGE_BYTES:
            blocks = searched_ahead(blocks, file.descriptor, self._parser.prefilter)
        if first := next(blocks, None):
            blocks = chain([first], blocks)
            if on_signal:
                blocks = self._reporting_signals(file.path, blocks, on_signal)
            for block in oldest_first(file.path, blocks) if is_newest_first(first) else blocks:
                splitter.take(reader.entries(block))
        splitter.finish()
        if is_log():
            self._accept(file, source, survey, reader, splitter.runs)
        else:
            self._reject(file, source, survey)

    def _surveyed(self, source: Blocks, survey: Survey, is_log: Callable[[], bool]) -> Iterator[Block]:
        for number, block in enumerate(source):
            survey.look_at(block, source.has_nul)
            if not survey.is_worth_reading or (number == BLOCKS_TO_FIND_A_LOG and not is_log()):
                break
            yield block
            if self._progress:
                self._progress(self.summary.lines + source.lines)

    def _accept(
        self, file: File, source: Blocks, survey: Survey, reader: FileReader, runs: list[Run]
    ) -> None:
        summary = self.summary
        summary.files += 1
        summary.lines += source.lines
        if source.damage:
            why = source.damage.removeprefix("cannot be unpacked: ")
            summary.unseen.append(f"{file.path} is damaged after line {source.lines:,}: {why}.")
        summary.unseen += (f"No log came from {host}: {why}." for host, why in reader.failures.items())
        if survey.has_kernel_lines or any(run.first.source == KERNEL and run.first.text for run in runs):
            self._with_kernel_lines.append(file.path)
        else:
            self._blanks.append(Blank(file.path, f"{file.path} has no line of the kernel's."))
        self._sections |= {Origin(rotation(file.path)[0], log): each for log, each in reader.sections.items()}
        hosts = {host for run in runs if (host := run.first.host) and host not in UNNAMED}
        self._names.add_log(file.path, file.is_loose, hosts or survey.hosts)
        only = next(iter(hosts)) if len(hosts) == 1 else None
        saved = min(max(micros(file.saved_s), 0), LATEST)
        whole_file, is_dump = LogSection(), is_crash_dump(file.path)
        for run in runs:
            section = reader.sections.get(run.first.log, whole_file)
            run.saved, run.is_crash_dump = saved, is_dump or section.is_crash_dump
            for host, path in self._owners(file.path, section, run.first, only):
                self._names.add_run(host, path, run)

    def _reject(self, file: File, source: Blocks, survey: Survey) -> None:
        sentence = f"{file.path} {source.damage or survey.why_not(source.has_nul)}."
        if file.is_loose and (source.damage or source.has_nul or not survey.is_blank):
            raise ConfigError(sentence)
        if source.damage:
            self.summary.unseen.append(sentence)
            return
        self._blanks.append(Blank(file.path, sentence))
        if file.is_loose:  # beside other files that is no error, as after a rotation
            self._empty.append(sentence)
        else:
            self.summary.passed_over += 1

    def _owners(
        self, path: str, section: LogSection, entry: Entry, only: str | None = None
    ) -> list[tuple[str | None, str]]:
        """Each host that a line is of, and the log's path. `only` is the one host that its file names."""
        prefix = "" if entry.log.startswith(SECTION) else entry.log
        if copied := prefix or section.path:  # by `grep -H` or `tail`
            path, only = copied, None
            if entry.host in UNNAMED:
                self._names.add_log(path, is_loose=True)
        if entry.host not in UNNAMED:
            return [(entry.host, path)]
        return [(host, path) for host in section.hosts or [only or entry.host]]

    def _nodes_of(self, origin: Origin, entry: Entry) -> list[str]:
        owners = self._owners(origin.path, self._sections.get(origin, LogSection()), entry)
        return [self._names.node_of(host, path) for host, path in owners]

    def _read_hostname(self, file: File) -> None:
        """A sosreport has the machine's name in such a file."""
        self.summary.passed_over += 1
        for block in Blocks(file.chunks):
            if name := compiled(rb"\s*([\w.-]{1,253})\s*").fullmatch(block.data):
                self._names.add_hostname_file(file.path, name[1].decode())
            break

    def _reporting_signals(self, path: str, blocks: Iterator[Block], on_signal: OnSignal) -> Iterator[Block]:
        """Uses a reader of its own, since the blocks may be reversed before the main one sees them."""
        reader = FileReader(path, self._parser, copy(self._dates), ReadSummary())
        shown = "-" if path == "stdin" else path
        for block in blocks:
            for entry in reader.entries(block):
                signal = self._parser.parse(entry.line(entry.uptime or 0))
                if signal and signal.kind != "nic.probed":  # it only dates what follows
                    signal.times = entry.times
                    hosts = reader.sections.get(entry.log, LogSection()).hosts if not entry.host else ()
                    for host in hosts or [entry.host or reader.host or self._node]:
                        on_signal(shown, reader.line_number(), host, signal)
            yield block
