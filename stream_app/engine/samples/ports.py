"""The detector for ports as sysfs shows them. links.py merges their states and drops with the log."""

from kernwatch.model import limits
from kernwatch.model.devices import Device
from kernwatch.model.samples import COUNTER_BITS, PortReading, PortsSample, is_named
from kernwatch.model.times import in_words
from kernwatch.stream_app.engine import link_incidents, links, ports, probe_faults
from kernwatch.stream_app.engine.context import NodeContext
from kernwatch.stream_app.engine.findings import Finding
from kernwatch.stream_app.engine.probe_memory import PortMemory
from kernwatch.stream_app.engine.samples import rises
from kernwatch.stream_app.engine.samples.surveys import Found, held_by, is_settling, survey_node
from kernwatch.stream_app.engine.state import PortState

PROBE = "ports"
ABSENT = "absent ports"
SLOW = "slow"
SATURATED = 255  # `link_downed` has eight bits, and sticks


def on_sample(node: NodeContext, sample: PortsSample) -> None:
    remembered = node.state.probes.ports
    found, seen = Found(), []
    unread: set[tuple[str, str]] = set()
    for reading in sample.ports:
        port = port_of(node, reading.device)
        if port is None or reading.state == "UNKNOWN":
            continue
        memory = remembered[port.subject] = remembered.pop(port.subject, PortMemory())
        steady = _follow_link(node, port, reading, memory)
        if reading.errors is not None:
            # A cable that is pulled or plugged makes a burst of errors, which belongs to that drop.
            rules = node.rules.probes.port_errors
            memory.errors = rises.follow(node, memory.errors, reading.errors, rules, judge=steady)
        if link_incidents.of(node, port):
            memory.reported_slow = False
            seen.append(port.subject)  # its errors have become part of a larger story
        elif reading.active:
            found += _errors(node, port, memory) + _slowness(node, port, reading, memory)
            seen.append(port.subject)
            unread.update((port.subject, fault) for fault in _unread(reading))
    for stale in list(remembered)[: -limits.PORTS]:
        del remembered[stale]
    probe_faults.survey(node, PROBE, found, seen, unread=unread)
    _note_absent(node, sample.absent)


def port_of(node: NodeContext, device: Device) -> PortState | None:
    """An adapter with no address and no interface is known by its own name, which its ports share."""
    if device.pci or device.interface or ports.by_adapter(node, device):
        return ports.of_device(node, device)
    if port := ports.of_device(node, device):
        port.subject += f"/{device.port}"
    return port


def _follow_link(node: NodeContext, port: PortState, reading: PortReading, memory: PortMemory) -> bool:
    """Whether the link has been active all the time since the last reading."""
    count, before = reading.link_downed, memory.link_downed
    rise = 0 if count is None or before is None else max(count - before, 0)  # a fall is a reset
    if reading.expected and not port.was_up:
        port.was_up = True
        if port.up is False:  # until now it passed for unused
            links.start_afresh(node, port)
    up: bool | None = reading.active
    if reading.linked and not reading.active:
        # Waiting for a subnet manager is no drop, but after a drop or a boot it is no recovery either.
        dropped = memory.active and (rise or count in (None, SATURATED))
        up = False if dropped or port.up is None else None
    links.polled(node, port, up, rise)
    steady = memory.active and reading.active and not rise
    memory.active, memory.link_downed = reading.active, count
    return steady


def _unread(reading: PortReading) -> list[str]:
    """The faults that this reading could not have shown."""
    counters = list(COUNTER_BITS) if reading.errors is None else [*reading.saturated, *reading.stale]
    return counters if reading.gbps else [*counters, SLOW]


def _errors(node: NodeContext, port: PortState, memory: PortMemory) -> Found:
    within_s = node.rules.probes.errors_within_s
    return [
        (
            _finding(port, name, f"has rising errors ({name})"),
            f"{name} rose by {rise} within {in_words(within_s)}",
        )
        for name, rise in rises.in_excess(node, memory.errors).items()
    ]


def _slowness(node: NodeContext, port: PortState, reading: PortReading, memory: PortMemory) -> Found:
    if not reading.gbps:
        return []
    # An operator who closes the incident says that this is the port's rate now.
    accepted = memory.reported_slow and (port.subject, SLOW) not in held_by(node, PROBE)
    memory.best_gbps = reading.gbps if accepted else max(memory.best_gbps, reading.gbps)
    memory.reported_slow = reading.gbps < memory.best_gbps
    if not memory.reported_slow:
        return []
    summary = f"runs at {reading.gbps:g} Gb/s, down from {memory.best_gbps:g}"
    return [(_finding(port, SLOW, summary), f"sysfs shows a rate of {reading.gbps:g} Gb/s")]


def _finding(port: PortState, fault: str, summary: str) -> Finding:
    return Finding(
        subject=port.subject,
        fault=fault,
        condition="link.errors",
        severity="warning",
        action="inspect_link",
        noun="Port",
        summary=summary,
        device=port.device,
    )


def _note_absent(node: NodeContext, names: tuple[str, ...]) -> None:
    """Only an expected port is missed: any other may have been moved into a container."""
    never_seen = []
    for name in names:
        known = [port for port in node.state.ports if port.device.pci and is_named(port.device, name)]
        for port in known:
            port.was_up = True
            links.polled(node, port, False, 0)
        if not known:
            never_seen.append(name)
    if is_settling(node):
        return
    finding = Finding(
        subject=ABSENT,
        fault="absent",
        condition="link.down",
        severity=node.rules.links.severity,
        action="inspect_link",
        summary=f"The settings expect {', '.join(never_seen[:16])}, and the node has no such port",
        advice="Check that the adapter is seated and its driver loaded, and that the name is right.",
    )
    survey_node(node, ABSENT, [(finding, "")] if never_seen else [])
