"""The answer in a sentence: whose fault it was, and how sure that is."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from kernwatch.history.why.ranking import AT_ONCE, Cause, Weight, follows
from kernwatch.history.why.strikes import Outage, PortDrops, Strike
from kernwatch.history.why.window import Window
from kernwatch.model.events import FLEET, Event
from kernwatch.model.text import counted
from kernwatch.model.times import SECOND

Blame = Literal["node", "job", "shared", "unknown"]
Confidence = Literal["high", "medium", "low"]


class JobVerdict(Struct, frozen=True, kw_only=True):
    """`shared` blames what many nodes use, such as a switch or a file server."""

    blame: Blame = "unknown"
    confidence: Confidence | None = None
    summary: str
    node: str | None = None
    hardware: bool = False
    hung_s: float | None = None  # from the cause to the job's end, where that is over two minutes
    notes: list[str] = []


def verdict_of(causes: Sequence[Cause], fleet: Event | None, window: Window, all_seen: bool) -> JobVerdict:
    """`fleet` is the fleet incident that the first cause is part of."""
    best, what = causes[0], causes[0].what
    notes = list(_doubts(causes, window))
    if not all_seen:
        notes.append("Some of the nodes could not be seen, and may have had a fault of their own.")
    strike = what if isinstance(what, Strike) else None
    is_own = strike is not None and strike.is_jobs_own
    is_shared = fleet is not None or best.node == FLEET or bool(strike and strike.then.shared)
    hung = window.at - best.time
    return JobVerdict(
        blame="job" if is_own else "shared" if is_shared else "node",
        confidence=_confidence(best, bool(notes)),
        summary=fleet.summary if fleet else _sentence(best),
        node=None if best.node == FLEET else best.node,
        hardware=_blames_a_part(strike) if strike else isinstance(what, PortDrops),
        hung_s=round(hung / SECOND, 1) if hung > AT_ONCE else None,
        notes=notes,
    )


def _blames_a_part(strike: Strike) -> bool:
    event, row = strike.then, strike.row
    return bool(row.part) and not (row.software or event.shared or event.synthetic or strike.is_jobs_own)


def _sentence(cause: Cause) -> str:
    match cause.what:
        case PortDrops(link=link):
            text = f"Link {link} dropped, too briefly for an incident"
        case Outage(booted=None):
            text = "The node stopped reporting while the job ran"
        case Outage():
            text = "The node went down and rebooted, and logged no reason"
        case Strike(then=event):
            text = event.summary + " [drill]" * event.synthetic
    return text if cause.node == FLEET else f"{cause.node}: {text}"


def _confidence(cause: Cause, has_doubts: bool) -> Confidence:
    is_drill = isinstance(cause.what, Strike) and cause.what.then.synthetic
    if cause.weight > Weight.KILLED_A_PROCESS or is_drill:
        return "low"
    return "high" if cause.weight <= Weight.OUT_OF_MEMORY and not has_doubts else "medium"


def _doubts(causes: Sequence[Cause], window: Window) -> list[str]:
    best, notes = causes[0], []
    strike = best.what if isinstance(best.what, Strike) else None
    rivals = {
        each.node
        for each in causes[1:]
        if each.node != best.node
        and each.weight <= Weight.OUTAGE
        and not (isinstance(each.what, Strike) and _is_explained(each.what, each.time, best))
    }
    if rivals:
        notes.append(f"{counted(len(rivals), 'other node')} had a fault that could also have ended it.")
    if strike and len(jobs := strike.then.jobs) > 1 and not strike.then.shared:
        notes.append(f"{len(jobs)} jobs shared {best.node}, so this fault may have hit another of them.")
    elif strike and strike.is_jobs_own and strike.then.jobs and window.job is None:
        notes.append(f"This fault hit job {strike.then.jobs[0].id}; check that it is the job that you mean.")
    if best.weight == Weight.STANDING:
        how = "the job had just started on it" if best.time == window.started else "it logged again then"
        notes.append(f"This fault was there before, and is blamed because {how}.")
    return notes


def _is_explained(strike: Strike, time: int, best: Cause) -> bool:
    together = isinstance(best.what, Strike) and (
        (strike.fleet is not None and strike.fleet == best.what.fleet)
        or (strike.then.shared and strike.then.device == best.what.then.device)
    )
    return together or follows(strike, time, best)
