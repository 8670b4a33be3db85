"""Which of the things that happened ended the job. docs/history.md has these rules in words."""

from collections.abc import Iterator, Mapping, Sequence
from enum import IntEnum, auto
from typing import Literal, get_args

from msgspec import Struct, structs

from kernwatch.history.why.strikes import Outage, PortDrops, Strike
from kernwatch.history.why.window import BEFORE, CLOCK_SKEW, Window
from kernwatch.model.events import FLEET, Event
from kernwatch.model.times import MINUTE, to_rfc3339

# A job waits for a collective to time out: 10 minutes by PyTorch's default, and 30 by its earlier one.
SHORT_HANG = 12 * MINUTE
LONG_HANG = 35 * MINUTE
AT_ONCE = 2 * MINUTE

# What a GPU logs when its job is torn down, or when the peer at the other end of an NVLink has gone.
TEARDOWN_XIDS = (43, 45)
PEER_XIDS = (74, 137, 145, 154)

Role = Literal["culprit", "suspect", "victim", "other"]


class Weight(IntEnum):
    """How well something explains a job's end, best first. `OLD` is longer ago than `LONG_HANG`."""

    FATAL = auto()  # or a crash
    OUT_OF_MEMORY = auto()
    OLD_FATAL = auto()  # either of those
    OUTAGE = auto()  # of a link, a file server or the node
    STANDING = auto()  # a serious fault from before, that logged again or met the job as it started
    DROP_AT_ONCE = auto()  # a link dropped just before the end, or just before a process failed
    KILLED_A_PROCESS = auto()
    OLD_KILL = auto()
    WARNING = auto()
    DROP = auto()
    SILENCE = auto()


class Cause(Struct, frozen=True):
    """An incident, a drop too brief for one, or an outage of the node."""

    weight: Weight
    time: int
    node: str
    what: Strike | PortDrops | Outage


class RankedIncident(Struct, frozen=True):
    """`incident` is its latest event. `then` is how it stood when the job ended, if that differs."""

    role: Role
    incident: Event
    standing: bool = False  # it was open before the job started, or before the window
    late: bool = False  # it began after the job ended
    time: str | None = None  # when it struck
    then: Event | None = None


def causes_of(
    strikes: Sequence[Strike], drops: Mapping[str, PortDrops], outages: Mapping[str, Outage], window: Window
) -> list[Cause]:
    """Likeliest first. `drops` are those of ports without an incident."""
    stood_for = {strike.fleet for strike in strikes}
    causes = [
        Cause(*found, strike.then.node, strike)
        for strike in strikes
        if strike.then.incident not in stood_for and (found := _weigh(strike, outages, window))
    ]
    for port in drops.values():
        if times := _between(port.times, max(window.first, window.at - SHORT_HANG), window.last):
            causes.append(Cause(Weight.DROP, times[-1], port.node, port))
    causes += _outage_causes(outages, window)
    failures = [window.at, *(cause.time for cause in causes if cause.weight == Weight.KILLED_A_PROCESS)]
    return sorted((_with_sequel(cause, failures) for cause in causes), key=_likelihood)


def roles_of(strikes: Sequence[Strike], causes: Sequence[Cause], window: Window) -> list[RankedIncident]:
    """The culprit comes first, if it is an incident; then other suspects, victims and the rest."""
    weighed = {each.what.then.incident: each for each in causes if isinstance(each.what, Strike)}
    order = {incident: place for place, incident in enumerate(weighed)}
    by_id = {strike.then.incident: strike for strike in strikes}
    ranked: dict[str, RankedIncident] = {}
    for strike in sorted(strikes, key=lambda each: (order.get(each.then.incident, len(order)), *_age(each))):
        cause = weighed.get(strike.then.incident)
        if fault := _ranked(strike, cause, causes[0] if causes else None, window):
            ranked[strike.then.incident] = fault
    # A fleet incident takes the role of its likeliest member here, and its members become victims.
    standing_for: set[str] = set()
    for incident, fault in list(ranked.items()):
        if (fleet := by_id[incident].fleet) in ranked:
            if fleet not in standing_for:
                ranked[fleet] = structs.replace(
                    fault, incident=ranked[fleet].incident, then=ranked[fleet].then
                )
                standing_for.add(fleet)
            ranked[incident] = structs.replace(fault, role="victim")
    faults = [each for each in ranked.values() if not (each.role == "victim" and each.incident.node == FLEET)]
    return sorted(faults, key=lambda fault: get_args(Role).index(fault.role))


def follows(strike: Strike, time: int, culprit: Cause) -> bool:
    """Whether it is what the other ranks of a job log once one has failed."""
    return (strike.then.code in PEER_XIDS or strike.is_jobs_own) and time >= culprit.time - CLOCK_SKEW


def _weigh(strike: Strike, outages: Mapping[str, Outage], window: Window) -> tuple[Weight, int] | None:
    """None if it cannot have ended the job."""
    event = strike.then
    if strike.is_crash:
        return Weight.FATAL, strike.began
    if _is_teardown(event) or not strike.row.can_end_job(event.severity):
        return None
    if strike.row.blind:  # a node that is heard again in the same boot was only out of touch
        times = [outages[node].last_heard for node in _nodes_of(event) if node in outages]
        return (_outage_weight(window), min(times)) if times else None
    onsets = _between(strike.onsets, window.first, window.last)
    if _kills_a_process(strike):
        return _weigh_kill(strike, _between([*onsets, *strike.repeats], window.first, window.last), window)
    is_serious = event.severity == "fatal" or (strike.was_open and _is_outage(strike))
    if onsets and is_serious:
        old = Weight.OLD_FATAL if onsets[-1] < window.at - LONG_HANG else Weight.FATAL
        time = next((each for each in onsets if each >= window.at - LONG_HANG), onsets[-1])
        return (old if event.severity == "fatal" else Weight.OUTAGE), time
    return _weigh_standing(strike, window) if is_serious else _weigh_warning(strike, onsets, window)


def _weigh_kill(strike: Strike, times: Sequence[int], window: Window) -> tuple[Weight, int] | None:
    recent = _between(times, window.at - LONG_HANG, window.last)
    if recent:
        return (Weight.OUT_OF_MEMORY if _is_oom(strike) else Weight.KILLED_A_PROCESS), recent[0]
    return (Weight.OLD_FATAL if _is_oom(strike) else Weight.OLD_KILL, times[-1]) if times else None


def _weigh_standing(strike: Strike, window: Window) -> tuple[Weight, int] | None:
    if not strike.was_open or strike.began > window.last:
        return None
    if again := _between(strike.repeats, max(window.first, window.at - BEFORE), window.last):
        return Weight.STANDING, again[0]
    if window.started is not None and window.at - window.started <= SHORT_HANG:
        return Weight.STANDING, window.started
    return None


def _weigh_warning(strike: Strike, onsets: Sequence[int], window: Window) -> tuple[Weight, int] | None:
    """A job that outlives a warning by more than a timeout has survived it."""
    is_drop = strike.row.counts == "drop"
    only_suspicious = strike.then.code is not None and strike.then.action in ("none", "run_diagnostics")
    since = max(window.first, window.at - (SHORT_HANG if only_suspicious else LONG_HANG))
    again = _between(strike.repeats, since if is_drop else max(since, window.at - BEFORE), window.last)
    times = _between([*onsets, *again], since, window.last)
    if not times:
        return None
    if _is_outage(strike) and onsets:
        # A job waits for a file server and goes on, unless it gave up just as that came back.
        waited = strike.then.shared and strike.changed < window.at - AT_ONCE
        return Weight.WARNING if waited else Weight.OUTAGE, times[0]
    return Weight.WARNING, times[-1] if is_drop else times[0]


def _outage_causes(outages: Mapping[str, Outage], window: Window) -> Iterator[Cause]:
    """Mere silence is a cause only where the job's other nodes saw it end."""
    for node, outage in outages.items():
        if outage.booted is not None or window.lost is not None:
            yield Cause(_outage_weight(window), max(outage.last_heard, window.first), node, outage)


def _outage_weight(window: Window) -> Weight:
    return Weight.SILENCE if window.lost is None else Weight.OUTAGE


def _with_sequel(cause: Cause, failures: Sequence[int]) -> Cause:
    what = cause.what
    is_drop = isinstance(what, PortDrops) or (isinstance(what, Strike) and what.row.counts == "drop")
    if is_drop and any(-CLOCK_SKEW <= failure - cause.time <= AT_ONCE for failure in failures):
        return structs.replace(cause, weight=min(cause.weight, Weight.DROP_AT_ONCE))
    return cause


def _likelihood(cause: Cause) -> tuple[object, ...]:
    event = cause.what.then if isinstance(cause.what, Strike) else None
    is_echo = event is not None and event.code in PEER_XIDS
    return bool(event and event.synthetic), cause.weight, is_echo, event is None, cause.time, cause.node


def _ranked(
    strike: Strike, cause: Cause | None, culprit: Cause | None, window: Window
) -> RankedIncident | None:
    """None for one that was over, or harmless, by the time that matters."""
    event, times = strike.then, _between([*strike.onsets, *strike.repeats], window.since, window.until)
    can_end = strike.is_crash or strike.row.can_end_job(event.severity)
    if not cause and event.severity == "info" and not _between(times, window.at - BEFORE, window.until):
        return None
    time = cause.time if cause else next(iter(times), None)
    late = strike.began > window.last
    role: Role = "suspect" if can_end and (cause or late or not strike.is_jobs_own) else "other"
    if cause and cause is culprit:
        role = "culprit"
    elif _is_teardown(event) or (role == "suspect" and culprit and time and follows(strike, time, culprit)):
        role = "victim"
    is_new = strike.is_jobs_own or late or bool(_between(strike.onsets, window.first, window.last))
    then = None if event is strike.latest else event
    return RankedIncident(
        role, strike.latest, strike.was_open and not is_new, late, to_rfc3339(time) if time else None, then
    )


def _age(strike: Strike) -> tuple[bool, int, str]:
    return strike.then.synthetic, strike.began, strike.then.node


def _between(times: Sequence[int], first: int, last: int) -> list[int]:
    return sorted(time for time in times if first <= time <= last)


def _nodes_of(event: Event) -> list[str]:
    return [member.node for member in event.members] or [event.node]


def _is_teardown(event: Event) -> bool:
    return event.code in TEARDOWN_XIDS and event.severity == "info"


def _is_oom(strike: Strike) -> bool:
    return strike.then.condition.endswith(".oom")


def _kills_a_process(strike: Strike) -> bool:
    event = strike.then
    return event.severity != "fatal" and (
        strike.is_jobs_own or _is_oom(strike) or event.action == "restart_app"
    )


def _is_outage(strike: Strike) -> bool:
    """Whether the job can do nothing for as long as the incident is open."""
    return strike.then.shared or strike.then.condition in ("link.down", "fleet.link")
