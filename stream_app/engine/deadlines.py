"""A timer needs proof that time passed: a later signal, or a batch's `through`.

Each deadline fires at its own due time, so lag can delay a verdict but never change one.
"""

from collections.abc import Sequence

from kernwatch.model.batches import Maintenance
from kernwatch.model.times import LATEST
from kernwatch.stream_app.engine import link_incidents, orders, rules
from kernwatch.stream_app.engine.context import NodeContext
from kernwatch.stream_app.engine.records import assembly
from kernwatch.stream_app.engine.state import Incident, NodeState, PortState, Record, Wait

_Timer = Record | PortState | Wait | Incident | Maintenance
_NEVER = LATEST + 1


def fire(nodes: Sequence[NodeContext], until: int) -> None:
    """Fire all that are due by `until`, earliest first."""
    while True:
        due, node, owner = _NEVER, nodes[0], None
        for each in nodes:
            if (first := _first_timer(each.state))[0] < due:
                (due, owner), node = first, each
        if owner is None or due > until:
            for node in nodes:
                node.soonest = due
            return
        if isinstance(owner, Record):
            assembly.close(node, owner)
        elif isinstance(owner, PortState):
            node.at(due, node.wall_at(due), f"still down since {owner.cause}")
            link_incidents.stayed_down(node, owner)
        elif isinstance(owner, Wait):
            node.at(due, node.wall_at(due), f"not cleared since {owner.cause}")
            rules.waited(node, owner)
        elif isinstance(owner, Maintenance):
            node.at(due, owner.until, f"maintenance until {owner.until}")
            orders.end_maintenance(node)
        else:
            node.at(due, node.wall_at(due), "quiet")
            node.resolve(owner, "It has not recurred.")


def next_due(state: NodeState) -> int:
    """Until then, the passing of time changes nothing."""
    return min(_first_timer(state)[0], next_due(state.drill) if state.drill else LATEST)


def _first_timer(state: NodeState) -> tuple[int, _Timer | None]:
    """The one that is due first, and when."""
    timers: list[Record | PortState | Wait | Incident] = [*state.records, *state.ports]
    for incident in state.incidents:
        timers += incident.waits
    if not state.probes.no_log:  # an unread log's silence proves nothing
        timers += state.incidents
    soonest, first = _NEVER, None
    for timer in timers:
        if timer.due is not None and timer.due < soonest:
            soonest, first = timer.due, timer
    if state.maintenance and (due := orders.maintenance_due(state)) is not None and due < soonest:
        return due, state.maintenance
    return soonest, first
