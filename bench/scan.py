"""`scan` as a whole process, in turn with the first release: the fleet's log, storms and an archive.

Each time is the best of a few runs, taken in turn with its baseline's, on files in the page cache.
"""

import io
import json
import os
import subprocess
import sys
import tarfile
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import date, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from bench import storms
from bench.rows import FLAT, Bench, Fault, Row, WrongResult, expect_once, tenfold
from kernwatch.model.times import SECOND, to_rfc3339
from kernwatch.parsers.logfiles.files import CHUNK_BYTES
from kernwatch.parsers.messages import Parser
from kernwatch.parsers.prefilter import Literal, Prefilter
from kernwatch.parsers.rules.rule import built_in_rules
from tests.support.released import released_kernwatch

SMALL = Path(__file__).parents[1] / "deploy/examples/dmesg.txt"
SMALL_FAULTS = [
    Fault(SMALL.name, "gpu.xid", "0000:9b:00.0"),
    Fault(SMALL.name, "link.flapping", "0000:3a:00.0"),
    Fault(SMALL.name, "disk.medium", None),
]
STORMY_NODE = "gpu-stormy"
JOB_LINES = (b"]: segfault at ", b"Memory cgroup out of memory")
ARCHIVE_NODES = 1000
SITE_PATTERNS = """
[rules.patterns.fan]
contains = "fan tray is missing"

[rules.patterns.leak]
contains = "coolant leak"
"""
NOISE = 1.05  # a ratio of CPU times up to this is no difference

TIMER = """
import os, sys, time
began = time.perf_counter()
usage = os.wait4(os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ), 0)[2]
print(time.perf_counter() - began, usage.ru_utime + usage.ru_stime, usage.ru_maxrss, file=sys.stderr)
"""

Command = list[str | Path]


class Lap(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float
    output: bytes

    def tickets(self) -> list[dict[str, Any]]:
        return [each for each in map(json.loads, self.output.splitlines()) if each["severity"] != "info"]

    def counts(self) -> list[int]:
        return [each["count"] for each in map(json.loads, self.output.splitlines())]

    def expect(self, planted: list[Fault]) -> None:
        found = [Fault(each["node"], each["condition"], each["device"].get("pci")) for each in self.tickets()]
        expect_once(found, planted)


def measure(bench: Bench) -> Iterator[Row]:
    yield from _fleet(bench)
    yield from _tenfold(bench)
    yield _small_file()
    yield from _storms(bench.scratch)
    yield from _archive(bench)


def _fleet(bench: Bench) -> Iterator[Row]:
    """No rule can be switched off alone, so the first row leaves jobs' lines out of the log instead."""
    _lap(_scan(bench.log, "--json")).expect(bench.faults)
    without_jobs = bench.scratch / "without-jobs.log"
    with bench.log.open("rb") as lines, without_jobs.open("wb") as file:
        file.writelines(line for line in lines if JOB_LINES[0] not in line and JOB_LINES[1] not in line)
        os.fsync(file)
    for what, log, flags, most, aim in (
        ("with every rule that can raise a ticket", without_jobs, ["--unknown", "0"], 1, 0.6),
        ("with jobs' lines and unknown lines too", bench.log, [], 1.5, 1),
    ):
        what = f"`scan` of the fleet's log, {what}"
        yield _beside_release(what, *_best(5, _scan(log, *flags), _released(log)), most, aim)
    yield _site_patterns(bench, without_jobs)
    yield _many_literals(without_jobs)
    without_jobs.unlink()


def _tenfold(bench: Bench) -> Iterator[Row]:
    long_log = bench.scratch / "long.log"
    planted = _write_tenfold(bench, long_log)
    long, once = _best(2, _scan(long_log), _scan(bench.log))
    _lap(_scan(long_log, "--json")).expect(planted)
    long_log.unlink()
    yield tenfold("`scan` of the fleet's log", long, once, most_memory=150 / once.peak_mb)


def _write_tenfold(bench: Bench, path: Path) -> list[Fault]:
    """The same hours on ten days, each with nodes of its own, so that there are ten times the faults too."""
    log = bench.log.read_bytes()
    first = date.fromisoformat(log[:10].decode())
    with path.open("wb") as file:
        for day in range(10):
            dated = log.replace(f"{first}T".encode(), f"{first + timedelta(days=day)}T".encode())
            file.write(dated.replace(b" kernel: ", f"-{day} kernel: ".encode()))
        os.fsync(file)  # or the writing would go on during the runs
    return [fault._replace(node=f"{fault.node}-{day}") for day in range(10) for fault in bench.faults]


def _site_patterns(bench: Bench, log: Path) -> Row:
    settings = bench.scratch / "site.toml"
    settings.write_text(SITE_PATTERNS)
    flags = log, "--config", settings
    ours, released = _best(5, _scan(*flags, "--unknown", "0"), _released(*flags))
    what = "`scan` of the fleet's log, with those rules and two site patterns that match nothing"
    return _beside_release(what, ours, released, 1)


def _beside_release(what: str, ours: Lap, released: Lap, most: float, aim: float = 0) -> Row:
    if ours.output.partition(b"\n")[0] != released.output.partition(b"\n")[0]:
        raise WrongResult(f"the report starts {ours.output[:60]!r}, not {released.output[:60]!r}")
    return Row(
        what,
        f"{ours.wall_s:.2f} s ({ours.cpu_s:.2f} s of CPU)",
        f"the first release: {released.wall_s:.2f} s ({released.cpu_s:.2f} s)",
        f"{ours.wall_s / released.wall_s:.2f}x",
        f"at most {most}x" + f"; aim {aim}x" * bool(aim),
        ours.wall_s <= most * released.wall_s,
    )


def _many_literals(log: Path) -> Row:
    """With the time to compile them. Each run adds a literal of its own, so that none is cached."""

    def cpu_s(wanted: list[Literal], run: int) -> float:
        began = time.process_time()
        prefilter = Prefilter([*wanted, f"benchmark run {run}"])
        with log.open("rb") as file:
            while block := file.read(CHUNK_BYTES):
                list(prefilter.lines(block))
        return time.process_time() - began

    literals = list(dict.fromkeys(Parser().literals))
    later = {literal for rule in built_in_rules() if not rule.reads_first for literal in rule.literals}
    first = [literal for literal in literals if literal not in later]
    rounds = [(cpu_s(literals, run), cpu_s(first, run)) for run in range(7)]
    many_s, few_s = map(min, zip(*rounds, strict=True))
    return Row(
        f"Searching the log for the rules' {len(literals)} literals",
        f"{many_s:.2f} s of CPU",
        f"for the {len(first)} of the first release's families: {few_s:.2f} s",
        f"{many_s / few_s:.2f}x",
        f"no slower: at most {NOISE}x",
        many_s <= NOISE * few_s,
    )


def _small_file() -> Row:
    ours, bare = _best(15, _scan(SMALL, "--json"), [sys.executable, "-c", "pass"])
    ours.expect(SMALL_FAULTS)
    return Row(
        "`scan` of a small file",
        f"{ours.wall_s:.3f} s",
        f"`python -c pass`: {bare.wall_s:.3f} s",
        f"{ours.wall_s - bare.wall_s:.3f} s more",
        "at most 0.25 s more; aim 0.1 s",
        ours.wall_s - bare.wall_s <= 0.25,
    )


def _storms(scratch: Path) -> Iterator[Row]:
    logs = {name: _write_storm(scratch / f"{name}.log", name, storms.LINES) for name in storms.TEXTS}
    long_log = _write_storm(scratch / "long-storm.log", "Xid", 10 * storms.LINES)
    released, long, *laps = _best(
        3, _released(logs["Xid"], "--json"), *(_scan(log, "--json") for log in (long_log, *logs.values()))
    )
    storms.expect_counted("Xid", released.counts())
    for name, lap in zip(logs, laps, strict=True):
        storms.expect_counted(name, lap.counts())
        yield storms.row(name, "`scan`", lap.wall_s, released.wall_s)
    storms.expect_counted("Xid", long.counts(), 10 * storms.LINES)
    yield tenfold("Xid storm in `scan`", long, laps[0], most_memory=FLAT)


def _write_storm(path: Path, storm: str, count: int) -> Path:
    with path.open("w") as log:
        for line in storms.lines(storm, count):
            log.write(
                f"{to_rfc3339(line.wall)} {STORMY_NODE} kernel: [{line.mono / SECOND:.6f}] {line.text}\n"
            )
        os.fsync(log)
    return path


def _archive(bench: Bench) -> Iterator[Row]:
    logs: dict[str, list[bytes]] = defaultdict(list)
    with bench.log.open("rb") as lines:
        for line in lines:
            logs[line.split(b" ", 2)[1].decode()].append(line)
    logs = {node: logs[node] for node in sorted(logs)[:ARCHIVE_NODES]}
    as_one = bench.scratch / "as-one.log"
    as_one.write_bytes(b"".join(line for lines in logs.values() for line in lines))
    archive = _write_archive(bench.scratch / "fleet.tar.gz", logs)
    _lap(_scan(archive, "--json")).expect([fault for fault in bench.faults if fault.node in logs])
    ours, unpacking, one = _best(3, _scan(archive), ["gzip", "--test", archive], _scan(as_one))
    baseline_s = unpacking.wall_s + one.wall_s
    yield Row(
        f"`scan` of a .tar.gz of {len(logs):,} nodes' logs, {as_one.stat().st_size / 1e6:.0f} MB unpacked",
        f"{ours.wall_s:.2f} s",
        f"`gzip -t`, and `scan` of its lines as one file: {unpacking.wall_s:.2f} + {one.wall_s:.2f} s",
        f"{ours.wall_s / baseline_s:.2f}x",
        "at most 1.5x",
        ours.wall_s <= 1.5 * baseline_s,
    )
    tenths = _write_archive(archive, {node: lines[::10] for node, lines in logs.items()})
    yield tenfold("`scan` of an archive", ours, _lap(_scan(tenths)), most_memory=FLAT)


def _write_archive(path: Path, logs: dict[str, list[bytes]]) -> Path:
    with tarfile.open(path, "w:gz", compresslevel=6) as archive:
        for node, lines in logs.items():
            member = tarfile.TarInfo(f"fleet/{node}/kern.log")
            member.size = sum(map(len, lines))
            archive.addfile(member, io.BytesIO(b"".join(lines)))
    return path


def _scan(*words: str | Path) -> Command:
    return [sys.executable, "-I", "-m", "kernwatch", "scan", *words]


def _released(*words: str | Path) -> Command:
    return [*released_kernwatch(), "scan", *words]


def _best(runs: int, *commands: Command) -> list[Lap]:
    rounds = [[_lap(command) for command in commands] for _ in range(runs)]
    return [min(laps) for laps in zip(*rounds, strict=True)]


def _lap(command: Command) -> Lap:
    """A child's peak memory starts at its parent's, so a small process has to be the parent."""
    done = subprocess.run([sys.executable, "-IS", "-c", TIMER, *command], capture_output=True, check=False)
    *errors, figures = done.stderr.decode().splitlines()
    if errors and not done.stdout:
        raise WrongResult(f"{command[0]} said: {errors[-1]}")
    wall_s, cpu_s, peak_kb = map(float, figures.split())
    return Lap(wall_s, cpu_s, peak_kb / 1024, done.stdout)
