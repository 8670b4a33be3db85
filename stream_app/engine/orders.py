"""What operators order: resolving, acknowledging, retiring a node, and maintenance.

During maintenance every event is marked, and sinks hold what is marked. When it ends, what planned work
explains is closed, still marked. Everything else is sent once more without the mark.
"""

from kernwatch.model import limits
from kernwatch.model.batches import Ack, Checked, Forget, Maintenance, Resolve
from kernwatch.model.events import LastCheck, order_of
from kernwatch.model.text import printable
from kernwatch.model.times import to_rfc3339
from kernwatch.stream_app.engine import links
from kernwatch.stream_app.engine.context import NodeContext
from kernwatch.stream_app.engine.state import Incident, NodeState


def obey(node: NodeContext, order: Resolve | Ack | Forget | Maintenance | Checked) -> None:
    match order:
        case Resolve():
            _resolve(node, order)
        case Ack():
            _ack(node, order)
        case Forget():
            _forget(node, order)
        case Maintenance() if not node.synthetic:
            _maintain(node, order)
        case Checked() if not node.synthetic:
            _note_check(node.state, order)


def _resolve(node: NodeContext, order: Resolve) -> None:
    for incident in [each for each in node.state.incidents if each.id in order.incidents]:
        _record(incident, order)
        _close(node, incident, f"An operator resolved it. {order.reason}".strip())


def _forget(node: NodeContext, order: Forget) -> None:
    for incident in list(node.state.incidents):
        _record(incident, order)
        _close(node, incident, "An operator retired the node.")
    node.state.forgotten = True


def _ack(node: NodeContext, order: Ack) -> None:
    for incident in node.state.incidents:
        if incident.id in order.incidents and _record(incident, order):
            incident.acknowledged = True
            node.send(incident)


def _note_check(state: NodeState, check: Checked) -> None:
    time = to_rfc3339(check.wall)
    if check.boot == state.boot and not (state.check and state.check.time >= time):  # or it is a repeat
        unrepaired = [each.id for each in state.incidents if each.status == "open"]
        state.check = LastCheck(
            time=time, passed=check.passed, reason=printable(check.reason), unrepaired=unrepaired
        )


def _maintain(node: NodeContext, order: Maintenance) -> None:
    """A second order moves the end. One whose time has passed ends it."""
    state = node.state
    if order.wall < state.maintenance_ordered:
        return  # a repeat of one that a later order replaced
    if order.ends:
        # The worker sends such an order when the time runs out, and it is nobody's.
        ran_out = state.maintenance is not None and order.wall == state.maintenance.until
        state.maintenance_ordered = state.maintenance_ordered if ran_out else order.wall
        end_maintenance(node, None if ran_out else order)
        return
    if state.maintenance is None:
        state.maintenance_since = order.wall
    state.maintenance, state.maintenance_ordered = order, order.wall
    heard = state.heard.wall if state.heard else None
    state.clock_ahead = max((heard or 0) - order.wall, 0)
    for incident in state.incidents:
        _record(incident, order)


def maintenance_due(state: NodeState) -> int | None:
    """When the maintenance runs out, on this boot's clock."""
    if state.maintenance is None or state.booted is None:
        return None
    return max(state.maintenance.until + state.clock_ahead - state.booted, 0)


def end_maintenance(node: NodeContext, order: Maintenance | None = None) -> None:
    state = node.state
    if state.maintenance is None:
        return
    since = state.maintenance_since + state.clock_ahead
    up = {port.subject for port in state.ports if port.up}
    for port in state.ports:
        if port.up:
            port.drops = [at for at in port.drops if (node.wall_at(at) or 0) < since]
    for incident in list(state.incidents):
        if order:
            _record(incident, order)
        link_is_back = incident.root.subject in up and not incident.holds
        if incident.opened_in_maintenance and (link_is_back or incident.status == "verifying"):
            node.resolve(incident, "It began and ended during maintenance.")
    broken = {incident.root.subject for incident in state.incidents}
    state.failures = [each for each in state.failures if each.subject in broken or (each.wall or 0) < since]
    state.maintenance = None
    state.maintenance_ordered += 1  # so that a repeat of the order does not begin it again
    for incident in state.incidents:
        incident.opened_in_maintenance = False
        if incident.sent and incident.sent.maintenance:
            node.send(incident)


def _close(node: NodeContext, incident: Incident, note: str) -> None:
    links.dismissed(node, incident)
    node.resolve(incident, note)


def _record(incident: Incident, order: Resolve | Forget | Ack | Maintenance) -> bool:
    """False if it is a repeat."""
    entry = order_of(order)
    if entry in incident.orders:
        return False
    incident.orders = [*incident.orders, entry][-limits.ORDERS :]
    return True
