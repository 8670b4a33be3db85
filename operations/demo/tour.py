"""Two weeks of more nodes, so that every view of the demo's dashboard has something in it.

Their batches go through the real parsers and engine straight into the history, and so page nobody.
"""

import random
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import closing

from msgspec.structs import replace

from kernwatch.history.database import history_path
from kernwatch.history.store import History, Received
from kernwatch.model.batches import VERSION, Ack, CrashDump, Header, Item, Maintenance, encode_batch
from kernwatch.model.events import Event
from kernwatch.model.fleet import Roster
from kernwatch.model.jobs import Job
from kernwatch.model.mutes import Mute
from kernwatch.model.samples import JobsSample
from kernwatch.model.settings.root import Settings
from kernwatch.model.times import DAY, HOUR, MINUTE, SECOND, micros
from kernwatch.operations import simulated_fleet as faults
from kernwatch.operations.demo import scenario
from kernwatch.operations.simulated_fleet import NODES_A_RACK, Script, SimulatedNode
from kernwatch.parsers.batches import BatchReader
from kernwatch.parsers.messages import Parser
from kernwatch.parsers.policy import load_policy
from kernwatch.stream_app.engine.fleet import FleetState, fleet_step_in_place
from kernwatch.stream_app.engine.state import NodeState
from kernwatch.stream_app.engine.step import step_in_place

RACKS = 10
DAYS = 14
BEAT = 7 * DAY  # how seldom a quiet node of the past reports, to keep the demo's start short
TICK = 5 * SECOND
USERS = ("asha", "bo", "chen", "dara")

_DIMM = "CPU_SrcID#1_MC#0_Chan#1_DIMM#0"
_BAD_DIMM = (
    f"EDAC MC2: 1 UE memory read error on {_DIMM} (channel:1 slot:0 page:0x2f4a1c3 offset:0x6c0 grain:32)"
)
_DEAD_DRIVE: Script = [
    (0, "nvme nvme2: controller is down; will reset: CSTS=0xffffffff, PCI_STATUS=0xffff"),
    (0.4, "nvme nvme2: Disabling device after reset failure: -19"),
]
_PANIC = """Panic#1 Part1
<1>[ 9000.000100] BUG: kernel NULL pointer dereference, address: 0000000000000018
<4>[ 9000.000200] Oops: 0000 [#1] PREEMPT SMP NOPTI
<4>[ 9000.000300] RIP: 0010:uvm_va_block_service_locked+0x8c/0x3d0 [nvidia_uvm]
<0>[ 9000.000400] Kernel panic - not syncing: Fatal exception
"""
_JOB_OOM = (
    "Memory cgroup out of memory: Killed process 48211 (python3) total-vm:912340992kB, anon-rss:498201344kB"
)
_UNREAD = (
    "nvidia-peermem nv_get_p2p_free_callback:127 ERROR detected invalid context, skipping further processing"
)

Step = Callable[[int], list[bytes]]  # from the wall time to the records sent then


class Tour:
    def __init__(self, seed: int, now: int, settings: Settings) -> None:
        self._rng, self._now, self._settings = random.Random(seed), now, settings
        self._policy, self._reader = load_policy(settings), BatchReader()
        self._states: dict[str, NodeState] = {}
        self._fleet = FleetState()
        self._steps: defaultdict[int, list[Step]] = defaultdict(list)
        self._jobs = 0
        self.mutes = [Mute(labels={"rack": "r12"}, until=now + 2 * HOUR, reason="Recabling", by="bo")]
        start, prefilter = now - DAYS * DAY + HOUR, Parser().prefilter
        numbers = range(scenario.NODES, scenario.NODES + RACKS * NODES_A_RACK)
        nodes = [SimulatedNode(n, seed, start, prefilter, busy=n == numbers[3]) for n in numbers]
        racks = [nodes[n : n + NODES_A_RACK] for n in range(0, len(nodes), NODES_A_RACK)]
        for number, rack in enumerate(racks):
            for node in rack:
                node.congested = node.ports[:3] if node is nodes[3] else []
                node.nvlink_domain = f"nvl-{number // 2 + 1}"
                node.driver = "580.65.06" if number >= 7 else node.driver
            self._plan_past(rack, start, has_lemon=number == 1)
        self._plan_today(racks)
        unheard = racks[8][5]
        self._heard = [node for node in nodes if node is not unheard]
        for node in nodes:
            last = now - 5 * HOUR if node is unheard else now
            for at in (start, last - BEAT, last):
                self._steps[at].append(node.records)
        for at in range(now - 6 * HOUR, now, 2 * MINUTE):  # the RoCE charts need every reading
            self._steps[at].append(nodes[3].records)

    def store_past(self) -> None:
        """Call it before the history is opened for the present, since it takes a long pause for no break."""
        patient = replace(self._settings.history, unseen_after_s=2 * BEAT / SECOND)
        settings = replace(self._settings, history=patient)
        records = (each for at in sorted(self._steps) for step in self._steps[at] for each in step(at))
        with closing(History(history_path(settings), settings)) as history:
            history.store((each for record in records for each in self._judged(record)), {})

    def at(self, wall: int) -> list[Received]:
        return [
            each for node in self._heard for record in node.records(wall) for each in self._judged(record)
        ]

    def _judged(self, record: bytes) -> Iterator[Received]:
        batch = self._reader.read(record)
        state = self._states.setdefault(batch.header.node, NodeState(node=batch.header.node))
        events = step_in_place(state, batch.header, batch.items, self._policy)
        news: list[Event | Roster] = [*events]
        if (wall := batch.header.wall or 0) > self._fleet.clock + TICK:
            news.append(Roster(0, wall))
        events += [made for each in news for made in fleet_step_in_place(self._fleet, each, self._policy)]
        yield Received(batch, record)
        yield from map(Received, events)

    def _plan_past(self, rack: list[SimulatedNode], start: int, has_lemon: bool) -> None:
        """One job after another. A fault ends some, and is taken and repaired."""
        rng = self._rng
        while (end := start + rng.randrange(10 * HOUR, 30 * HOUR)) < self._now - DAY:
            self._run_job(rack, start, end)
            node, luck = rng.choice(rack), rng.random()
            if has_lemon and luck < 0.3:
                self._fail(rack[2], end - 9 * SECOND, faults.memory_fault(rack[2].gpus[5]))
            elif luck < 0.1:
                self._fail(node, end - 10 * MINUTE, faults.lost_gpu(rng.choice(node.gpus), node.gpus))
            elif luck < 0.2:
                self._log(node, end - 5 * MINUTE, faults.drops(rng.choice(node.ports), rng.randrange(3, 5)))
            elif luck < 0.4:
                self._log(node, end - 4 * SECOND, faults.job_bug(rng.choice(node.gpus)))
            start = end + 3 * HOUR

    def _plan_today(self, racks: list[list[SimulatedNode]]) -> None:
        def ago(minutes: int) -> int:
            return self._now - minutes * MINUTE

        # Each rack's last job, and how many minutes ago it ended.
        for rack, ended in zip(racks, (None, 170, 47, 47, 17, None, 400, 75, 330, 25), strict=True):
            self._run_job(rack, ago(1200), ended and ago(ended))
        dimm = racks[1][6]
        self._log(dimm, ago(170) - 3 * SECOND, [(0, _BAD_DIMM)])
        self._acknowledge(dimm, ago(150))
        for order, node in enumerate(racks[2][:5]):
            self._log(node, ago(57) + order * SECOND, faults.nvlink_fault(node.gpus[1], is_cause=not order))
        for order, node in enumerate(racks[4]):  # a dead switch, with five of its ports back
            self._log(node, ago(18) + order * SECOND // 4, faults.link(node.ports[2], "down"))
            if order < 5:
                self._log(node, ago(6), faults.link(node.ports[2], "up"))
        crashed = racks[6][1]
        self._reboot(crashed, ago(410))
        self._log(crashed, ago(404), [(0, CrashDump(origin="pstore", name="dmesg-1", text=_PANIC))])
        self._log(crashed, ago(900), faults.drops(crashed.ports[4], 2))
        drive = racks[7][0]
        self._log(drive, ago(76), _DEAD_DRIVE)
        work = Maintenance(wall=ago(40), until=ago(-200), reason="Replacing nvme2", by="dara")
        self._order(drive, work.wall, lambda: work)
        self._log(racks[8][2], ago(330) - 2 * SECOND, [(0, _JOB_OOM)])
        for node in racks[9][2:5]:
            self._log(node, ago(26), [(0, _UNREAD)])

    def _run_job(self, nodes: list[SimulatedNode], start: int, end: int | None) -> None:
        self._jobs += 1
        job = Job(str(481_000 + self._jobs), self._rng.choice(USERS))
        for node in nodes:
            node.plan(start, [(0, JobsSample(jobs=(job,)))])
            if end:
                node.plan(end, [(0, JobsSample())])

    def _fail(self, node: SimulatedNode, at: int, script: Script) -> None:
        self._log(node, at, script)
        self._acknowledge(node, at + self._rng.randrange(2, 25) * MINUTE)
        self._reboot(node, at + self._rng.randrange(30, 120) * MINUTE)

    def _log(self, node: SimulatedNode, at: int, script: Script) -> None:
        """It reports a minute after the lines too, when their deadlines have passed."""
        node.plan(at, script)
        self._steps[at + micros(script[-1][0]) + MINUTE].append(node.records)

    def _reboot(self, node: SimulatedNode, at: int) -> None:
        def come_back(wall: int) -> list[bytes]:
            node.reboot(wall - 20 * SECOND)
            return node.records(wall)

        self._steps[at].append(node.records)
        self._steps[at + 5 * MINUTE].append(come_back)

    def _acknowledge(self, node: SimulatedNode, at: int) -> None:
        def ack() -> Item:
            incidents = [each.id for each in self._states[node.name].incidents]
            return Ack(wall=at, incidents=incidents, by=self._rng.choice(USERS))

        self._order(node, at, ack)

    def _order(self, node: SimulatedNode, at: int, order: Callable[[], Item]) -> None:
        self._steps[at].append(lambda _: [encode_batch(Header(v=VERSION, node=node.name), [order()])])
