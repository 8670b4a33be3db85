"""The engine's entry point: one step for one batch of one node."""

from collections.abc import Callable, Hashable, Iterable
from functools import cache

import msgspec

from kernwatch.model.batches import (
    Ack,
    Checked,
    Forget,
    Gap,
    Header,
    Item,
    Line,
    Maintenance,
    Resolve,
    Silence,
)
from kernwatch.model.events import Event, NodeStatus, order_of
from kernwatch.model.families import PROBES
from kernwatch.model.policy import Policy
from kernwatch.model.samples import Sample
from kernwatch.model.signals import Kind, ReadDump, Signal
from kernwatch.model.times import LATEST, to_rfc3339
from kernwatch.stream_app.engine import (
    adapters,
    boots,
    deadlines,
    gpus,
    incidents,
    links,
    orders,
    pcie,
    rules,
    storms,
)
from kernwatch.stream_app.engine.context import NodeContext, snapshot
from kernwatch.stream_app.engine.dedupe import identity, is_replay, is_replayed_sample
from kernwatch.stream_app.engine.findings import Finding, family_in_code
from kernwatch.stream_app.engine.link_log import LinkLog
from kernwatch.stream_app.engine.records import assembly, crashes
from kernwatch.stream_app.engine.state import LastHeard, NodeState

# The other kinds need only their rule.
DETECTORS: dict[Kind, Callable[[NodeContext, Signal], None]] = {
    "gpu.xid": gpus.on_xid,
    "gpu.identity": gpus.on_identity,
    "gpu.fallen_off_bus": gpus.on_fallen_off_bus,
    "gpu.init_failed": gpus.on_init_failed,
    "gpu.driver_loaded": gpus.on_driver_loaded,
    "gpu.driver_mismatch": gpus.on_driver_mismatch,
    "nvswitch.sxid": gpus.on_sxid,
    "pcie.error": pcie.on_error,
    "link.down": links.on_down,
    "link.up": links.on_up,
    "link.renamed": links.on_renamed,
    "nic.cable_plugged": adapters.on_cable_moved,
    "nic.cable_unplugged": adapters.on_cable_moved,
    "nic.cable_error": adapters.on_cable_error,
    "nic.tx_timeout": adapters.on_tx_timeout,
    "nic.pcie_bandwidth": adapters.on_probed,  # it is printed only then
    "nic.probed": adapters.on_probed,
}

_GAP = Finding(
    subject="log",
    fault="gap",
    condition="node.log_gap",
    severity="warning",
    action="run_diagnostics",
    summary="Log lines were lost before they could be read",
    advice="A fault may have gone unseen: run `kernwatch check`. Then enlarge the journal or log_buf_len.",
)
_MISSED = msgspec.structs.replace(
    _GAP,
    summary="Log lines were lost on their way to the worker",
    advice="A fault may have gone unseen: run `kernwatch check`. Then see `kernwatch dead-letters list`.",
)

_copier = msgspec.json.Decoder(NodeState)


def step(
    state: NodeState, header: Header, items: Iterable[Signal | Item], policy: Policy
) -> tuple[NodeState, list[Event]]:
    """The next state and the events on the way to it. `state` itself is left as it was."""
    copy = _copier.decode(msgspec.json.encode(state))
    return copy, step_in_place(copy, header, items, policy)


def step_in_place(
    state: NodeState,
    header: Header,
    items: Iterable[Signal | Item],
    policy: Policy,
    link_log: LinkLog | None = None,
    in_order: bool = False,
) -> list[Event]:
    """As `step`, for a caller that has just decoded a copy of its own.

    With `in_order`, the caller knows that each new boot follows the last, whatever their clocks say.
    """
    run = _Step(state, policy, [])
    run.real.link_log = link_log
    if header.boot is None:
        given = list(items)
        for each in (run, *(_Step(other.state, policy, run.events) for other in state.other_boots)):
            each.take(header, given)
    elif header.boot == state.boot or boots.is_reboot(state, header, in_order):
        if run.take(header, items) and state.other_boots and state.heard:
            run.real.at(state.heard.mono, state.heard.wall, f"heard {state.heard.mono}")
            boots.present_spoke(run.real)
    elif other := boots.other_boot(state, header):
        other.state.maintenance = other.state.maintenance or state.maintenance
        news = (item for item in items if _mono(item) > other.judged_through)
        advanced = _Step(other.state, policy, run.events).take(header, news, exact=True)
        if state.presence == "silent":
            state.presence, state.silent_since = "live", None
        heard = state.heard or LastHeard(mono=0)
        run.real.at(heard.mono, header.wall, f"boot {header.boot} at {header.through}")
        boots.other_spoke(run.real, other, advanced)
    return run.events


def end_of_log(state: NodeState, policy: Policy) -> list[Event]:
    """Judge the records that a saved log leaves unfinished."""
    run = _Step(state, policy, [])
    for node in run.nodes:
        assembly.close_all(node)
    return run.events


def idle_until(state: NodeState) -> int:
    """Until this time on the node's clock, a heartbeat changes nothing."""
    return min(deadlines.next_due(state), boots.heard_due(state))


def status_of(state: NodeState) -> NodeStatus:
    return NodeStatus(
        node=state.node,
        boot=state.boot,
        labels=state.labels,
        presence=state.presence,
        incidents=[incident.sent for part in _parts(state) for incident in part.incidents if incident.sent],
        maintenance_until=to_rfc3339(state.maintenance.until) if state.maintenance else None,
        maintenance=order_of(state.maintenance) if state.maintenance else None,
        check=state.check,
    )


def incidents_of(state: NodeState) -> list[Event]:
    """The latest event of each unresolved incident, with counts and evidence brought up to date."""
    return [
        snapshot(part, incident, sent.id, sent.revision, sent.time, sent.synthetic)
        for part in _parts(state)
        for incident in part.incidents
        if (sent := incident.sent)
    ]


def _parts(state: NodeState) -> list[NodeState]:
    parts = [state, state.drill] if state.drill else [state]
    for other in state.other_boots:
        parts += _parts(other.state)
    return parts


def _mono(item: Signal | Item) -> int:
    return item.line.mono if isinstance(item, Signal) else getattr(item, "mono", LATEST)


def _detect(node: NodeContext, signal: Signal) -> None:
    if signal.rule is None:
        if not node.rules.families or node.is_enabled(family_in_code(signal.kind)):
            DETECTORS[signal.kind](node, signal)
        return
    rest = assembly.take(node, signal) if signal.also or signal.rule in assembly.READERS else signal
    if rest and (chosen := rules.on_line(node, rest)) and chosen.kind in DETECTORS:
        DETECTORS[chosen.kind](node, chosen)


@cache
def _observer() -> Callable[[NodeContext, Sample], None]:
    """Imported at the first sample: saved logs have none, and `scan` starts sooner without the detectors."""
    from kernwatch.stream_app.engine.samples.observe import observe

    return observe


class _Step:
    def __init__(self, state: NodeState, policy: Policy, events: list[Event]) -> None:
        self.events = events
        self.real = NodeContext(state, policy, events)
        self.nodes = [self.real]
        self._repeats: dict[Hashable, storms.Repeat] = {}
        if state.drill:
            self.nodes.append(NodeContext(state.drill, policy, events, synthetic=True))

    def take(self, header: Header, items: Iterable[Signal | Item], exact: bool = False) -> int:
        """Returns how far the batch moved the boot's clock, if that was noted; with `exact` it always is."""
        missed = boots.missed_a_batch(self.real.state, header)
        if header.boot is not None:
            self.hear(header)
        if missed:
            self.real.at(header.through or 0, header.wall, f"missed {header.follows}")
            incidents.restart_quiet_spells(self.real)
            incidents.report(self.real, _MISSED, "a batch that the shipper sent was not judged in its turn")
        last = None
        for last in items:
            if isinstance(last, Signal):
                self.signal(last)
            else:
                self.item(last)
        if header.boot is None:
            return 0
        if header.through is not None:
            self.advance(header.through)
        latest = _mono(last) if last is not None and _mono(last) < LATEST else None
        return boots.note_heard(self.real.state, header, latest, exact or missed or header.urgent)

    def hear(self, header: Header) -> None:
        state = self.real.state
        # The inventory is edited in one place, and so is likelier to be current.
        labels = header.labels | self.real.policy.host(state.node).labels
        for node in self.nodes:
            node.set_labels(labels)
            if node.state.boot != header.boot:
                boots.reboot(node, header)
            node.state.kernel = header.kernel or node.state.kernel
        state.presence, state.silent_since = "left" if header.goodbye else "live", None

    def advance(self, mono: int) -> None:
        if mono >= self.real.soonest or mono >= self.nodes[-1].soonest:
            self._repeats.clear()
            deadlines.fire(self.nodes, mono)

    def signal(self, signal: Signal) -> None:
        line = signal.line
        if line.stamp is not None and is_replay(self.real.state, line.source, line.stamp, identity(line)):
            return
        node = self._drill() if line.synthetic else self.real
        if line.mono >= node.soonest or len(self.nodes) > 1:
            self.advance(line.mono)
        if line.wall is not None:
            node.state.booted = line.wall - line.mono
        likeness = None if line.synthetic else storms.likeness(signal)
        if (repeat := self._repeats.get(likeness)) and repeat.add(signal):
            return
        node.at(line.mono, line.wall, line)
        node.times, node.placements, sent = signal.times, [], len(self.events)
        _detect(node, signal)
        is_quiet = likeness and len(node.placements) == 1 and len(self.events) == sent
        if is_quiet and (repeat := storms.repeat_of(node, signal, node.placements[0])):
            self._repeats[likeness] = repeat
        else:
            self._repeats.clear()

    def item(self, item: Item) -> None:
        state = self.real.state
        self._repeats.clear()
        match item:
            case Gap() if not is_replay(state, "gap", 0, item.position):
                self.real.at(item.mono, item.wall, "")
                incidents.restart_quiet_spells(self.real)
                self._turn_to(self.real, item.mono, item.wall, f"gap {item.position}")
                incidents.report(
                    self.real, _GAP, item.reason + (f" ({item.lost} lines)" if item.lost else "")
                )
            case ReadDump():
                self._read_dump(item)
            case Sample() if not is_replayed_sample(state, item):
                self._turn_to(self.real, item.mono, item.wall, f"{type(item).__name__} {item.mono}")
                if self.real.is_enabled(PROBES):
                    _observer()(self.real, item)
            case Resolve() | Ack() | Forget() | Maintenance() | Checked():
                self._obey(item)
            case Silence() if state.presence == "live":
                state.presence, state.silent_since = "silent", item.wall
                assembly.close_all(self.real)  # its last lines may say why

    def _obey(self, order: Resolve | Ack | Forget | Maintenance | Checked) -> None:
        if isinstance(order, Resolve | Forget):
            assembly.close_all(self.real)  # or lines from before the order would open the incident anew
        for node in self.nodes:
            node.at(0, order.wall, f"operator {order.wall}")
            orders.obey(node, order)

    def _read_dump(self, dump: ReadDump) -> None:
        """Its lines are judged apart, since they belong to a boot that has ended."""
        node, state = self.real, self.real.state
        apart = NodeState(node=state.node, labels=state.labels, gpus=dict(state.gpus), driver=state.driver)
        run = _Step(apart, node.policy, [])
        for signal in dump.signals:
            run.signal(signal)
        assembly.close_all(run.real)
        now = max(dump.mono, state.heard.mono if state.heard else 0)
        self.advance(now)
        node.at(now, node.wall_at(now), f"dump {dump.last_stamp}")
        crashes.on_dump(node, dump, apart.incidents)

    def _turn_to(self, node: NodeContext, mono: int, wall: int | None, cause: Line | str) -> None:
        self.advance(mono)
        if wall is not None:
            node.state.booted = wall - mono
        node.at(mono, wall, cause)

    def _drill(self) -> NodeContext:
        state = self.real.state
        if state.drill is None:
            state.drill = NodeState(node=state.node, boot=state.boot, labels=state.labels)
            self.nodes.append(NodeContext(state.drill, self.real.policy, self.events, synthetic=True))
        state.drill.gpus |= state.gpus
        self.nodes[-1].findings.clear()
        state.drill.driver = state.driver
        return self.nodes[-1]
