"""A small fleet whose batches go through the real reader and engine into a history."""

import time

from msgspec import structs

from kernwatch.history.database import history_path, reading
from kernwatch.history.questions import Questions
from kernwatch.history.store import History, Received
from kernwatch.model.batches import VERSION, Header, Line, encode_batch
from kernwatch.model.coverage import PartitionReport
from kernwatch.model.devices import Device
from kernwatch.model.events import Event
from kernwatch.model.fleet import Roster
from kernwatch.model.jobs import Job
from kernwatch.model.samples import JobsSample, PortReading, PortsSample, RoceReading, RoceSample
from kernwatch.model.settings.load import settings_from
from kernwatch.model.times import DAY, SECOND, micros, to_rfc3339
from kernwatch.parsers.batches import BatchReader
from kernwatch.parsers.policy import load_policy
from kernwatch.stream_app.engine.fleet import FleetState, fleet_step_in_place
from kernwatch.stream_app.engine.state import NodeState
from kernwatch.stream_app.engine.step import step_in_place

OFF_THE_BUS = "NVRM: Xid (PCI:0000:9b:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus."
TORN_DOWN = "NVRM: Xid (PCI:0000:1b:00): 45, pid=4242, name=python3, Ch 00000010"


def xid(code, bus="9b"):
    words = {
        13: "Graphics Exception: ESR 0x5147b0=0xc000e",
        48: "An uncorrectable double bit error (DBE) has been detected on GPU in the framebuffer",
        63: "Row Remapper: New row marked for remapping, reset gpu to activate.",
        92: "High single-bit ECC error rate",
        119: "Timeout after 6s of waiting for RPC response from GPU0 GSP!",
    }
    return f"NVRM: Xid (PCI:0000:{bus}:00): {code}, pid=4242, name=python3, {words[code]}"


def jobs(*running):
    return JobsSample(jobs=tuple(Job(each, "ada") if isinstance(each, str) else each for each in running))


def identity(uuid_digit, serial=None):
    uuid = f"GPU-{str(uuid_digit) * 8}-1818-5d9d-9531-e8e20ed90475"
    named = [f"NVRM: GPU at PCI:0000:9b:00: {uuid}"]
    return named + ([f"NVRM: GPU Board Serial Number: {serial}"] if serial else [])


def port_device(number=0):
    pci = f"0000:{0x53 + number:x}:00.0"
    return Device(pci=pci, interface=f"ens{number}np0", ib_device=f"mlx5_{number}", port=1)


def link(state, number=0):
    return f"mlx5_core {port_device(number).pci} {port_device(number).interface}: Link {state}"


def networkd(text):
    return Line(text=text, mono=0, source="systemd-networkd")


def row(item, mono, wall):
    """A kernel line's text, another line or a sample, at this time."""
    item = Line(text=item, mono=0) if isinstance(item, str) else item
    return structs.replace(item, mono=mono, wall=wall, **{"stamp": mono} if isinstance(item, Line) else {})


def ports(*states, link_downed=0):
    common = {"physical": "LinkUp", "layer": "Ethernet", "gbps": 400, "link_downed": link_downed}
    readings = [PortReading(device=port_device(n), state=state, **common) for n, state in enumerate(states)]
    return PortsSample(ports=tuple(readings))


def rates(*by_port):
    readings = [RoceReading(device=port_device(n), rates=each) for n, each in enumerate(by_port) if each]
    return RoceSample(interval_s=120, ports=tuple(readings))


def event(incident="a", ago_s=60, **fields):
    """An event that no engine made, for where only its storage matters."""
    at = to_rfc3339(micros(time.time() - ago_s))
    usual = {"revision": 1, "status": "open", "condition": "gpu.xid", "severity": "fatal", "node": "n1"}
    usual |= {"action": "reboot_node", "summary": "GPU fell", "time": at, "first_seen": at, "last_seen": at}
    return Event(id=f"{incident}-{fields.get('revision', 1)}", incident=incident, **usual | fields)


class Site:
    """Times are seconds from now, so the past is negative. Tell each node's story in order."""

    def __init__(self, folder, **tree):
        self.folder = folder
        self.settings = settings_from({"state_dir": str(folder)} | tree)
        self.policy = load_policy(self.settings)
        self.path = history_path(self.settings)
        self.history = History(self.path, self.settings)
        self.now = micros(time.time())
        self.labels = {}
        self._reader = BatchReader(self.settings.rules.patterns)
        self.states, self._booted, self._fleet = {}, {}, FleetState()

    def at(self, seconds):
        return self.now + micros(seconds)

    def batch(self, node, seconds, *items, goodbye=False):
        """The record that a shipper would send. An item is a line's text or a sample."""
        wall, booted = self.at(seconds), self._booted.setdefault(node, self.now - 40 * DAY)
        rows = [row(item, wall - booted + n, wall + n) for n, item in enumerate(items, -len(items))]
        clock = {"boot": f"{booted:x}", "through": wall - booted, "wall": wall}
        header = Header(v=VERSION, node=node, labels=self.labels.get(node, {}), goodbye=goodbye, **clock)
        return encode_batch(header, rows)

    def send(self, node, seconds, *items, **header):
        return self.take(self.batch(node, seconds, *items, **header))

    def take(self, *records):
        batches, events = [self._reader.read(record) for record in records], []
        for parsed in batches:
            assert not parsed.errors
            state = self.states.setdefault(parsed.header.node, NodeState(node=parsed.header.node))
            events += step_in_place(state, parsed.header, parsed.items, self.policy)
        events += [made for each in events for made in fleet_step_in_place(self._fleet, each, self.policy)]
        self.history.store([*map(Received, batches, records), *map(Received, events)], {})
        return events

    def beat(self, nodes, since, until):
        self.take(*(self.batch(node, at) for at in [*range(since, until, 100), until] for node in nodes))

    def reboot(self, node, seconds):
        self._booted[node] = self.at(seconds)
        self.send(node, seconds + 1)

    def tick(self, seconds):
        self.history.add_events(fleet_step_in_place(self._fleet, Roster(0, self.at(seconds)), self.policy))

    def stop_judging(self, seconds):
        """As if the last worker had stopped at this time."""
        self.history.note_reports(
            [PartitionReport(partition=0, partitions=1, judged_through=self.at(seconds))]
        )

    def ask(self, question, *arguments):
        with reading(self.path) as db:
            return question(db, *arguments)

    def questions(self, name, *arguments):
        """As the commands and the API ask them."""
        return self.ask(
            lambda db: getattr(Questions(db, self.policy, self.now, 120 * SECOND), name)(*arguments)
        )

    def start_job(self, job, nodes, start):
        self.take(*(self.batch(node, start, jobs(job)) for node in nodes))

    def end_job(self, nodes, end):
        self.take(*(self.batch(node, end, jobs()) for node in nodes))
