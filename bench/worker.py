"""One worker's throughput, in turn with the first release's: on full batches of the log, and in storms.

A reader is suspended while its topic is filled, and timed from being resumed to its last record.
"""

import re
import signal
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from itertools import islice
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

from bench import storms
from bench.rows import FLAT, Bench, Row, expect_once, tenfold
from bench.worker_site import Batch, Process, Site, faults_in, open_site, wait_until
from kernwatch.model.batches import Header, Line, encode_batch
from kernwatch.model.times import from_datetime
from kernwatch.parsers.messages import Parser
from kernwatch.shippers.batcher import Batcher
from kernwatch.stream_app.engine.state import STATE
from kernwatch.stream_app.engine.step import incidents_of
from kernwatch.stream_app.topics import node_state_topic
from tests.support.processes import KERNWATCH
from tests.support.released import released_kernwatch
from tests.support.worker import is_ready

RACES, LAPS = 2, 3  # on full batches and on each storm; the best counts, for each side
SHARE_OF_IDLE = 0.62
SYSLOG = re.compile(r"(\S+) (\S+) kernel: \[(\d+)\.(\d{6})\] (.*)")
BOOT = "boot-1"
PREFILTER = Parser().prefilter
IDLE = [sys.executable, str(Path(__file__).with_name("worker_idle.py"))]


class Lap(NamedTuple):
    wall_s: float
    peak_mb: float


def measure(bench: Bench) -> Iterator[Row]:
    yield _full_batches(bench)
    yield from _storms(bench)


def _full_batches(bench: Bench) -> Row:
    batches, lines = _batches_of(bench.log)
    # A lap of heartbeats comes first, so that the nodes are known.
    hellos = [(node, encode_batch(Header(v=1, node=node, boot=BOOT))) for node, _ in batches]

    def worker_s(program: Sequence[str]) -> float:
        with open_site(bench) as site:
            worker = _start_worker(site, program)
            site.send(hellos)
            wait_until("the nodes are known", lambda: worker.metric("nodes") == len(dict(batches)))
            lap = _lap(site, worker, batches, lambda: _ended(worker, lines))
            expect_once(faults_in(site.incidents()), bench.faults)
            return lap.wall_s

    rounds = [
        (worker_s(KERNWATCH), worker_s(released_kernwatch()), _idle_s(bench, hellos, batches))
        for _ in range(RACES)
    ]
    ours_s, released_s, idle_s = map(min, zip(*rounds, strict=True))
    return Row(
        "One worker, full batches",
        f"{lines / ours_s / 1e6:.2f} M lines/s",
        f"a Faust agent that does nothing: {lines / idle_s / 1e6:.2f} M lines/s",
        f"{idle_s / ours_s:.0%}; the first release {idle_s / released_s:.0%}",
        f"at least {SHARE_OF_IDLE:.0%}",
        idle_s / ours_s >= SHARE_OF_IDLE,
    )


def _idle_s(bench: Bench, hellos: list[Batch], batches: list[Batch]) -> float:
    with open_site(bench) as site:
        idle = site.start(bench.brokers, site.kafka.topics.logs, len(batches), bench.scratch, program=IDLE)
        wait_until("the idle agent runs", lambda: idle.output)
        site.send(hellos)
        wait_until("it has read a lap", lambda: len(idle.output.split()) == 2)

        def ended() -> float:
            wait_until("the idle agent is done", lambda: len(idle.output.split()) == 3)
            return float(idle.output.split()[2])

        return _lap(site, idle, batches, ended).wall_s


def _storms(bench: Bench) -> Iterator[Row]:
    with open_site(bench) as site, open_site(bench) as old_site:
        ours, released = (
            (site, _start_worker(site)),
            (old_site, _start_worker(old_site, released_kernwatch())),
        )
        turns = [(*released, "Xid"), *((*ours, name) for name in storms.TEXTS)]
        rounds = [[_storm(*turn, node=f"{turn[-1]}-{lap}") for turn in turns] for lap in range(LAPS)]
        baseline, *laps = map(min, zip(*rounds, strict=True))
        for name, lap in zip(storms.TEXTS, laps, strict=True):
            yield storms.row(name, "a worker", lap.wall_s, baseline.wall_s)
        yield _tenfold_storm(*ours)


def _tenfold_storm(site: Site, worker: Process) -> Row:
    """The two sizes take turns, so that both meet the machine's slow spells. A peak of memory never falls."""
    peak_mb, sizes = worker.peak_mb, (storms.LINES, 10 * storms.LINES)
    rounds = [[_storm(site, worker, "Xid", f"{size}-{lap}", size) for size in sizes] for lap in range(LAPS)]
    short, long = (median_low(laps).wall_s for laps in zip(*rounds, strict=True))
    return tenfold("Xid storm in a worker", Lap(long, worker.peak_mb), Lap(short, peak_mb), most_memory=FLAT)


def _storm(site: Site, worker: Process, name: str, node: str, count: int = storms.LINES) -> Lap:
    total = worker.metric("lines_total") + count
    lap = _lap(site, worker, _packed(node, storms.lines(name, count)), lambda: _ended(worker, total))
    states = {each.key(): each.value() for each in site.kafka.read(node_state_topic(site.kafka.topics))}
    incidents = incidents_of(STATE.decode(states[node.encode()]))
    storms.expect_counted(name, [incident.count for incident in incidents], count)
    return lap


def _start_worker(site: Site, program: Sequence[str] = KERNWATCH) -> Process:
    """It must outlast being suspended, and a tick would move the time of its last progress."""
    patient = {"WORKER__SESSION_S": 300, "WORKER__TICK_S": 60, "WORKER__STUCK_AFTER_S": 600}
    worker = site.start("process", program=program, **patient)
    wait_until("the worker is ready", lambda: is_ready(worker))
    return worker


def _lap(site: Site, reader: Process, batches: Iterable[Batch], ended: Callable[[], float]) -> Lap:
    reader.send_signal(signal.SIGSTOP)
    site.send(batches)
    began = time.time()
    reader.send_signal(signal.SIGCONT)
    return Lap(ended() - began, reader.peak_mb)


def _ended(worker: Process, lines: float) -> float:
    """When it finished, by its own record, so that it need not be asked often."""

    def done() -> bool:
        return worker.metric("lines_total") == lines and not worker.metric("lag_records")

    time.sleep(1)  # being asked costs it time
    wait_until("the worker is done", done, every_s=1)
    return worker.metric("last_progress_timestamp_seconds", loop="worker")


def _batches_of(log: Path) -> tuple[list[Batch], int]:
    """Each node's lines as its shipper would send them after an outage, and how many there are."""
    by_node = defaultdict(list)
    with log.open() as file:
        for date, node, seconds, fraction, text in (SYSLOG.match(row).groups() for row in file):
            mono, wall = int(seconds + fraction), from_datetime(datetime.fromisoformat(date))
            by_node[node].append(Line(text=text, mono=mono, stamp=mono, wall=wall))
    batches = [batch for node, lines in by_node.items() for batch in _packed(node, lines)]
    return batches, sum(map(len, by_node.values()))


def _packed(node: str, lines: Iterable[Line]) -> Iterator[Batch]:
    batcher, unread = Batcher(node, {}, PREFILTER, heartbeat_s=15), iter(lines)
    some = list(islice(unread, 100))
    while some:
        batcher.add(some)
        last, some = some[-1], list(islice(unread, 100))
        if batcher.full or not some:
            yield from ((node, record) for record in batcher.take(0, BOOT, last.mono, last.wall))
