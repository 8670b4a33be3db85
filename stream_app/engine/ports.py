"""Which port a line or sample speaks of. Each names it its own way: by address, by interface, or both."""

from msgspec.structs import replace

from kernwatch.model import limits
from kernwatch.model.devices import Device
from kernwatch.model.families import families_of_rule
from kernwatch.model.signals import Signal
from kernwatch.stream_app.engine.context import NodeContext
from kernwatch.stream_app.engine.findings import as_evidence
from kernwatch.stream_app.engine.interfaces import located
from kernwatch.stream_app.engine.state import PortState


def of_signal(node: NodeContext, signal: Signal) -> PortState | None:
    """None when the line may be about anyone's interface."""
    device = Device(pci=signal.pci, interface=signal.interface, ib_device=signal.ib_device, port=signal.port)
    if signal.pci is None and signal.layer not in (None, "driver") and not _is_infiniband(signal.interface):
        return _by_interface(node, signal.interface) or _by_spelling(node, device)
    by_new_rule = signal.rule and not signal.rule.startswith("mlx5.")
    return of_device(
        node, device, signal.old_interface, families_of_rule(signal.rule or "") if by_new_rule else ()
    )


def of_device(
    node: NodeContext, device: Device, old_interface: str | None = None, families: tuple[str, ...] = ()
) -> PortState | None:
    """Find or add the port, and learn its names. None if it has no name, or there are too many."""
    named = _by_interface(node, old_interface) or _by_interface(node, device.interface)
    if named and None not in (named.device.pci, device.pci):
        named = None  # go by PCI address when both have one, since a name can pass to another port
    port = by_adapter(node, device) if device.pci is None else _by_address(node, device)
    if port and named and port is not named:
        port = _merge(node, port, named)
    port = port or named or _by_spelling(node, device) or _add(node, device, families)
    if port is not None:
        port.families = port.families if families else ()
        _learn(node, port, device)
    return port


def by_adapter(node: NodeContext, device: Device) -> PortState | None:
    """For an adapter with no address, such as a software one."""
    wanted = device.ib_device, device.port
    ports = node.state.ports if device.ib_device else ()
    return next((port for port in ports if (port.device.ib_device, port.device.port) == wanted), None)


def remember(port: PortState, text: str, wall: int | None) -> None:
    """Keep the port's latest lines, as evidence for an incident that may follow."""
    port.evidence = [*port.evidence, as_evidence(text)][-limits.EVIDENCE_LINES :]
    port.evidence_times = [*port.evidence_times, wall][-limits.EVIDENCE_LINES :]


def _is_infiniband(interface: str | None) -> bool:
    # A dotted name is a child that only follows its parent; ibft0 is an iSCSI boot interface.
    name = interface or ""
    return name.startswith("ib") and not name.startswith("ibft") and "." not in name


def _by_interface(node: NodeContext, interface: str | None) -> PortState | None:
    return next((port for port in node.state.ports if interface and port.device.interface == interface), None)


def _by_address(node: NodeContext, device: Device) -> PortState | None:
    address = device.pci, device.port or 1
    return next(
        (port for port in node.state.ports if (port.device.pci, port.device.port or 1) == address), None
    )


def _by_spelling(node: NodeContext, device: Device) -> PortState | None:
    """One layer gave only the address, and another only a name that spells it."""
    wanted = located(device)
    for port in node.state.ports if wanted.pci else ():
        if (port.device.pci is None) != (device.pci is None):
            known = located(port.device)
            if (known.pci, known.port or 1) == (wanted.pci, wanted.port or 1):
                return port
    return None


def _add(node: NodeContext, device: Device, families: tuple[str, ...]) -> PortState | None:
    ports = node.state.ports
    name = f"{device.pci}/{device.port or 1}" if device.pci else device.interface or device.ib_device
    if name is None:
        return None
    if len(ports) >= limits.PORTS:
        idle = next((port for port in ports if port.due is None and not node.incident_on(port.subject)), None)
        if idle is None:
            return None
        ports.remove(idle)
    ports.append(PortState(subject=f"port {name}", device=device, families=families))
    return ports[-1]


def _merge(node: NodeContext, one: PortState, other: PortState) -> PortState:
    """Two records turn out to be one port. Keep the one with more to tell."""
    spare, kept = sorted(
        (other, one), key=lambda port: (bool(node.incident_on(port.subject)), len(port.drops))
    )
    kept.device, kept.was_up = spare.device.updated(kept.device), one.was_up or other.was_up
    node.state.ports.remove(spare)
    if node.link_log is not None:
        node.link_log.merges.append((spare, kept))
    if twin := node.incident_on(spare.subject):
        node.resolve(twin, "This port has another incident, which stands for both.")
    return kept


def _learn(node: NodeContext, port: PortState, device: Device) -> None:
    if device.interface:
        # Containers give many functions the same name, so a name belongs to its latest bearer.
        for other in node.state.ports:
            if other is not port and other.device.interface == device.interface:
                other.device = replace(other.device, interface=None)
    port.device = port.device.updated(device)
    if incident := node.incident_on(port.subject):
        incident.device = incident.device.updated(port.device)
        node.publish(incident)
