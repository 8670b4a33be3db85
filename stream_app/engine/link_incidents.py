"""A port's one incident.

| Incident      | On                        | Becomes                                   |
|---------------|---------------------------|-------------------------------------------|
| (none)        | down for `down_after_s`   | link.down                                 |
| (none), down  | enough drops in a window  | link.flapping, which never turns back     |
| link.down     | up                        | verifying                                 |
| either        | up for `resolve_after_s`  | resolved; while the port is down, never   |

A port has none if its card is dead or hot, or if it is a virtual function that only follows its parent.
"""

from kernwatch.model.times import in_words, micros
from kernwatch.stream_app.engine import baseline, incidents
from kernwatch.stream_app.engine.context import NodeContext
from kernwatch.stream_app.engine.findings import RULE, Depth, Finding, card
from kernwatch.stream_app.engine.interfaces import is_parent, located
from kernwatch.stream_app.engine.state import Hold, Incident, PortState

DOWN, FLAPPING = "link.down", "link.flapping"


def of(node: NodeContext, port: PortState) -> Incident | None:
    return next(
        (each for each in node.state.incidents if each.root.subject == port.subject and _drops(each)), None
    )


def stayed_down(node: NodeContext, port: PortState) -> None:
    """The port's deadline has passed."""
    port.due = None
    incident = of(node, port)
    _raise(node, port, DOWN, "is down", port.drops[-1:], _drops(incident) if incident else 1)


def dropped(node: NodeContext, port: PortState, news: int) -> None:
    incident = of(node, port)
    total = news + (_drops(incident) if incident else 0)
    if incident is not None:
        _set_drops(incident, total)
        incident.last_seen = node.wall
    if incident is None or FLAPPING not in incident.counts or incident.status != "open":
        rule, recent = _flap_rule_met(node, port.drops)
        if rule:
            began = _after_last_flapping(node, port.drops)
            own = [at for at in recent if at >= began]
            _raise(node, port, FLAPPING, f"is flapping: {rule}", own, max(total, len(recent)))
            return
    follow(node, port)


def follow(node: NodeContext, port: PortState) -> None:
    """Bring the incident, if there is one, in line with the port's state."""
    hold = _hold(port)
    if port.up and (adapter := _on_card(node, port)) and hold in adapter.holds:
        adapter.holds.remove(hold)
        incidents.await_quiet(node, adapter)
    incident = of(node, port)
    if incident is None:
        return
    incident.holds = [each for each in incident.holds if each != hold] + ([] if port.up else [hold])
    incident.due = None if incident.holds else node.deadline(node.rules.links.resolve_after_s)
    # A file server that the link took with it may come back later.
    if all(each.holder == RULE for each in incident.holds) and FLAPPING not in incident.counts:
        incident.status, incident.note = "verifying", "The link is up again."
    incident.evidence, incident.evidence_times = list(port.evidence), list(port.evidence_times)
    node.publish(incident)


def _flap_rule_met(node: NodeContext, drops: list[int]) -> tuple[str | None, list[int]]:
    """The first rule that the last of these drops meets, in words, and the drops that it counts."""
    for window in node.rules.links.flapping:
        recent = [at for at in drops if drops[-1] - at <= micros(window.within_s)]
        if len(recent) >= window.drops:
            return f"{window.drops} or more drops within {in_words(window.within_s)}", recent
    return None, []


def _after_last_flapping(node: NodeContext, drops: list[int]) -> int:
    """A long window also counts the drops of a resolved incident, but the new one began after them."""
    quiet = micros(node.rules.links.resolve_after_s)
    for index in reversed(range(1, len(drops))):
        if drops[index] - drops[index - 1] >= quiet and _flap_rule_met(node, drops[:index])[0]:
            return drops[index]
    return 0


def _raise(
    node: NodeContext, port: PortState, condition: str, summary: str, times: list[int], count: int
) -> None:
    adapter = _on_card(node, port)
    finding = _finding(node, port, condition, summary)
    if adapter and adapter.severity == "fatal":  # a dead card takes its links with it
        if baseline.would_hide(adapter, finding):
            baseline.add_outranked(node, adapter, finding)
            node.publish(adapter)
        return
    if _follows_parent(node, port):
        return
    is_hot = adapter and adapter.root.condition == "nic.overheated" and node.is_recent(adapter)
    if adapter and is_hot and condition == DOWN and of(node, port) is None:
        # A transceiver turns itself off when it is too hot. The heat's incident lasts while the port is down.
        if _hold(port) not in adapter.holds:
            adapter.holds.append(_hold(port))
        adapter.due, adapter.note = None, f"{port.device.interface or 'Its port'} went down with it."
        return
    incident = incidents.place(node, finding, "")
    if incident.root.subject == port.subject:
        _set_drops(incident, count)
        if times:
            incident.last_seen = node.wall_at(times[-1])
        if times and incident.sent is None:
            incident.first_seen = node.wall_at(times[0])
            incident.first_mono = times[0] if incident.first_seen is None else None
        follow(node, port)
    node.publish(incident)


def _finding(node: NodeContext, port: PortState, condition: str, summary: str) -> Finding:
    return Finding(
        subject=port.subject,
        fault=condition,
        condition=condition,
        severity=node.rules.links.severity,
        action="inspect_link",
        noun="Port",
        summary=summary,
        device=port.device,
        families=port.families,
        depth=Depth.PATTERN if condition == FLAPPING else Depth.CAUSE,
    )


def _on_card(node: NodeContext, port: PortState) -> Incident | None:
    pci = located(port.device).pci
    incident = node.incident_on(card(pci)) if pci else None
    return incident if incident and incident.status == "open" else None


def _hold(port: PortState) -> Hold:
    return Hold(holder="link", subject=port.subject, fault=DOWN)


def _follows_parent(node: NodeContext, port: PortState) -> bool:
    return any(
        is_parent(other.device.interface, port.device.interface)
        for other in node.state.ports
        if other.drops and node.now - other.drops[-1] <= node.cascade
    )


def _drops(incident: Incident) -> int:
    return incident.counts.get(FLAPPING) or incident.counts.get(DOWN, 0)


def _set_drops(incident: Incident, count: int) -> None:
    incident.counts.update((fault, count) for fault in (DOWN, FLAPPING) if fault in incident.counts)
