"""A node during one step: its state, the moment being judged, and the events so far."""

from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from kernwatch.model import limits
from kernwatch.model.batches import Line
from kernwatch.model.events import Event, LastCheck
from kernwatch.model.families import ALWAYS_ENFORCED
from kernwatch.model.policy import Policy
from kernwatch.model.text import printable
from kernwatch.model.times import SECOND, micros, to_rfc3339
from kernwatch.model.verdicts import usual_next_step
from kernwatch.stream_app.engine.dedupe import identity
from kernwatch.stream_app.engine.findings import APP_FAULT, Finding, families_of
from kernwatch.stream_app.engine.ids import digest
from kernwatch.stream_app.engine.link_log import LinkLog
from kernwatch.stream_app.engine.state import Incident, NodeState


class Placement(NamedTuple):
    """Where a finding went: see storms.py."""

    incident: Incident
    finding: Finding
    amount: int
    changed_nothing: bool  # but its count and its times


class NodeContext:
    def __init__(
        self, state: NodeState, policy: Policy, events: list[Event], synthetic: bool = False
    ) -> None:
        self.state = state
        self._site_policy = policy
        self.events = events
        self.synthetic = synthetic
        self.link_log: LinkLog | None = None
        self.set_labels(state.labels)
        self.now = 0
        self.wall: int | None = None
        self.times = 1  # how many equal lines the present one stands for
        self.soonest = 0  # no deadline is earlier, which spares most signals the search for one
        self._cause: Line | str = ""
        self.placements: list[Placement] = []  # of the present line
        self.findings: dict[Hashable, Finding] = {}  # a storm repeats a few, so detectors build each once

    def set_labels(self, labels: dict[str, str]) -> None:
        """A node's labels choose its thresholds."""
        self.state.labels = labels
        self.policy = self._site_policy.for_labels(labels)
        self.rules = self.policy.rules
        self.cascade = micros(self.rules.cascade_s)
        self.quiet = micros(self.rules.quiet_s)

    def is_enabled(self, family: str) -> bool:
        tuning = self.rules.families.get(family)
        return tuning is None or tuning.enabled is not False

    def at(self, mono: int, wall: int | None, cause: Line | str) -> None:
        """Turn to the next signal or deadline."""
        self.now, self.wall, self._cause, self.times = mono, wall, cause, 1

    @contextmanager
    def back_at(self, mono: int, wall: int | None, cause: str) -> Iterator[None]:
        """Judge something as of an earlier moment, and then return to this one."""
        present = self.now, self.wall, self._cause, self.times
        self.at(mono, wall, cause)
        yield
        self.now, self.wall, self._cause, self.times = present

    @property
    def cause(self) -> str:
        cause = self._cause
        if not isinstance(cause, str):
            cause = self._cause = digest(cause.source, cause.stamp, identity(cause))
        return cause

    def wall_at(self, mono: int) -> int | None:
        return None if self.state.booted is None else self.state.booted + mono

    def deadline(self, after_s: float, not_before: int = 0) -> int:
        due = self.now + int(after_s * SECOND)
        if due < not_before:
            due = not_before
        if due < self.soonest:
            self.soonest = due
        return due

    def incident_on(self, subject: str) -> Incident | None:
        for each in reversed(self.state.incidents):
            if each.root.subject == subject:
                return each
        return None

    def incident(self, incident_id: str | None) -> Incident | None:
        for each in self.state.incidents:
            if each.id == incident_id:
                return each
        return None

    def is_recent(self, incident: Incident) -> bool:
        return incident.last_mono is not None and self.now - incident.last_mono <= self.cascade

    def verify(self, incident: Incident, note: str, for_s: float) -> None:
        """It looks repaired, and resolves if nothing more is heard for so long."""
        incident.status, incident.note, incident.due = "verifying", note, self.deadline(for_s)
        self.publish(incident)

    def resolve(self, incident: Incident, note: str) -> None:
        incident.status, incident.note = "resolved", note
        self.publish(incident)
        self.state.incidents.remove(incident)
        if (last := self.state.last_boot) and last.crash == incident.id:
            last.resolved_crash = incident

    def publish(self, incident: Incident) -> None:
        """Emit an event if the incident has changed in a way that its readers care about."""
        sent, root = incident.sent, incident.root
        if (
            sent is not None
            and sent.status == incident.status
            and sent.severity == incident.severity
            and sent.action == incident.action
            and sent.failures == incident.failures
            and not _gains_family(sent, incident)
            and sent.device == incident.device
            and sent.baseline == (incident.baseline and incident.baseline.verdict())
            and (root.job is None or sent.jobs == incident.jobs)
            and sent.summary.endswith(printable(root.summary))
            and incident.counts[root.fault] < next_power_of_ten(sent.count)
        ):
            return
        self.send(incident)

    def send(self, incident: Incident) -> None:
        revision = incident.sent.revision + 1 if incident.sent else 1
        event_id = digest(incident.id, revision, self.cause)
        incident.sent = snapshot(self.state, incident, event_id, revision, _time(self.wall), self.synthetic)
        self.events.append(incident.sent)
        if self.state.check and incident.status == "open" and incident.severity != "info":
            self._outdate_check(self.state.check, incident)

    def _outdate_check(self, check: LastCheck, incident: Incident) -> None:
        """A passed check proves nothing about a fault that was open after it."""
        if incident.id not in check.unrepaired:
            has_room = len(check.unrepaired) < 2 * limits.INCIDENTS
            self.state.check = (
                replace(check, unrepaired=[*check.unrepaired, incident.id]) if has_room else None
            )


def snapshot(
    state: NodeState, incident: Incident, event_id: str, revision: int, time: str | None, synthetic: bool
) -> Event:
    root = incident.root
    blames_gpu = root.condition == APP_FAULT and incident.severity != "info"
    advice = root.advice if incident.action == root.action else ""
    undated: list[int | None] = [None] * (len(incident.evidence) - len(incident.evidence_times))
    return Event(
        id=event_id,
        incident=incident.id,
        revision=revision,
        status=incident.status,
        condition="gpu.xid" if blames_gpu else root.condition,
        severity=incident.severity,
        action=incident.action,
        summary=printable(root.sentence(incident.device)),
        next_step=advice or usual_next_step(incident.severity, incident.action),
        note=printable(incident.note),
        node=state.node,
        boot=state.boot,
        labels=state.labels,
        driver=state.driver,
        device=incident.device,
        code=root.code,
        related=[code for code in incident.codes if code != root.code],
        count=incident.counts[root.fault],
        time=time,
        first_seen=_time(incident.first_seen),
        last_seen=_time(incident.last_seen),
        evidence=list(incident.evidence),
        evidence_times=[_time(wall) for wall in undated + incident.evidence_times],
        synthetic=synthetic,
        families=list(incident.families or families_of(root)),
        runbook=root.runbook,
        failures=incident.failures,
        shared=root.shared,
        jobs=list(incident.jobs),
        kernel=state.kernel,
        nvlink_domain=state.labels.get("nvlink_domain") or state.nvlink_domain,
        acknowledged=incident.acknowledged,
        maintenance=state.maintenance is not None,
        orders=list(incident.orders),
        baseline=incident.baseline.verdict() if incident.baseline else None,
    )


def _gains_family(sent: Event, incident: Incident) -> bool:
    """Only where that could make the incident enforced."""
    return (
        sent.families != incident.families
        and bool(sent.families)
        and ALWAYS_ENFORCED.isdisjoint(sent.families)
    )


@lru_cache
def next_power_of_ten(count: int) -> int:
    return int(10 ** len(str(count)))


def _time(wall: int | None) -> str | None:
    return None if wall is None else to_rfc3339(wall)
