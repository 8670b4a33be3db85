"""The engine over batches that are all at hand, as `scan` and `replay` have them. Nothing is stored."""

from collections.abc import Sequence

from msgspec import Struct

from kernwatch.model.batches import Header, Item
from kernwatch.model.census import CensusTaker, traits_of
from kernwatch.model.devices import Device
from kernwatch.model.events import Event
from kernwatch.model.policy import Policy
from kernwatch.model.signals import Signal
from kernwatch.model.verdicts import ACTION_RANK, SEVERITY_RANK
from kernwatch.stream_app.engine.fleet import FleetState, fleet_incidents, fleet_step_in_place
from kernwatch.stream_app.engine.state import NodeState
from kernwatch.stream_app.engine.step import end_of_log, incidents_of, step_in_place


class Verdicts(Struct, frozen=True):
    events: list[Event]  # of the nodes and the fleet, in order of time; those without one come first
    incidents: list[Event]  # each one's final state, worst first
    uptimes: dict[str, int]  # for an incident without a date, when in its boot it began
    undecided: list[tuple[str, Device]]  # ports that had only just gone down when their node's log ended
    waiting: set[str]  # `info` incidents that become tickets unless a clearing line comes soon
    nodes: list[str]
    covered: set[str]  # the members of fleet incidents, of which an event lists only so many


class Judge:
    """Give it each node's batches in order. Nodes may interleave, or follow each other."""

    def __init__(self, policy: Policy, in_order: bool = False) -> None:
        self._in_order = in_order  # each new boot follows the last, whatever their clocks say
        self._policy = policy
        self._states: dict[str, NodeState] = {}
        self._unjudged: dict[str, Header] = {}  # nodes that have had one batch, and nothing in it
        self._events: list[Event] = []
        self._uptimes: dict[str, int] = {}

    def take(self, header: Header, items: Sequence[Signal | Item]) -> None:
        if earlier := self._unjudged.pop(header.node, None):
            self._step(earlier, [])
        if items or header.node in self._states:
            self._step(header, items)
        else:
            self._unjudged[header.node] = header

    def _step(self, header: Header, items: Sequence[Signal | Item]) -> None:
        state = self._states.get(header.node) or NodeState(node=header.node)
        self._states[header.node] = state
        self._events += step_in_place(state, header, items, self._policy, in_order=self._in_order)
        self._note_uptimes(state)
        if state.forgotten:
            del self._states[header.node]

    @property
    def has_events(self) -> bool:
        return bool(self._events)

    def _note_uptimes(self, state: NodeState) -> None:
        for incident in state.incidents:
            if incident.first_mono is not None:
                self._uptimes[incident.id] = incident.first_mono

    def verdicts(self) -> Verdicts:
        for state in self._states.values():
            self._events += end_of_log(state, self._policy)
            self._note_uptimes(state)
        fleet, events = FleetState(), []
        census = CensusTaker()
        for state in self._states.values():
            census.count(state.node, traits_of(state.labels, state.driver, state.kernel))
        for node, header in self._unjudged.items():
            census.count(node, traits_of(header.labels | self._policy.host(node).labels, None, header.kernel))
        fleet.censuses[0] = census.census()
        covered: set[str] = set()
        for event in _in_order(self._events):
            revised = fleet_step_in_place(fleet, event, self._policy)
            events += [event, *revised]
            if any(each.status == "resolved" for each in revised):  # it will now forget its members
                covered |= _members(fleet)
        final = {event.incident: event for event in events}
        for unresolved in (*map(incidents_of, self._states.values()), fleet_incidents(fleet)):
            final |= {event.incident: event for event in unresolved}
        undecided = [
            (node, port.device)
            for node, state in self._states.items()
            for port in state.ports
            if port.due is not None and all(each.root.subject != port.subject for each in state.incidents)
        ]
        waiting = {
            incident.id
            for state in self._states.values()
            for incident in state.incidents
            if incident.severity == "info" and any(wait.due is not None for wait in incident.waits)
        }
        return Verdicts(
            events,
            sorted(final.values(), key=_urgency),
            self._uptimes,
            undecided,
            waiting,
            [*self._states, *self._unjudged],
            covered | _members(fleet),
        )


def needs_attention(incident: Event) -> bool:
    return incident.severity != "info" and incident.status != "resolved" and not incident.synthetic


def _members(fleet: FleetState) -> set[str]:
    return {incident for incident, sighting in fleet.sightings.items() if sighting.group}


def _in_order(events: Sequence[Event]) -> list[Event]:
    """A clock that was set back must not put an incident's revisions out of order."""
    latest: dict[str, str] = {}

    def moment(event: Event) -> str:
        latest[event.incident] = max(latest.get(event.incident, ""), event.time or "")
        return latest[event.incident]

    return sorted(events, key=moment)


def _urgency(event: Event) -> tuple[bool, int, bool, int, str]:
    return (
        not needs_attention(event),
        -SEVERITY_RANK[event.severity],
        not event.members,
        -ACTION_RANK[event.action],
        event.first_seen or "",
    )
