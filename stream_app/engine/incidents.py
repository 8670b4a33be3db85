"""The life of an incident. It opens at once and is revised; its severity never falls.

| From      | On                                        | To        |
|-----------|-------------------------------------------|-----------|
| (none)    | a finding with no incident to join        | open      |
| open      | a quiet spell, if below fatal and unheld  | resolved  |
| open      | a reboot or reset                         | verifying |
| verifying | a finding as severe as the incident       | open      |
| verifying | a quiet spell or a clean probe            | resolved  |
| open      | its last hold is let go, if not latched   | resolved  |
| any       | an operator or a new card                 | resolved  |

Only the last row applies to `service_hardware`.
"""

from collections.abc import Sequence

from kernwatch.model import limits
from kernwatch.model.events import order_of
from kernwatch.model.jobs import JOBS_IN_AN_EVENT, Job
from kernwatch.model.verdicts import ACTION_RANK, SEVERITY_RANK
from kernwatch.stream_app.engine import baseline, cascades, recurrence
from kernwatch.stream_app.engine.context import NodeContext, Placement
from kernwatch.stream_app.engine.findings import RULE, Finding, as_evidence, families_of
from kernwatch.stream_app.engine.ids import digest
from kernwatch.stream_app.engine.state import Hold, Incident

OVERFLOW = "overflow"
_STORM_LINES = 8  # fewer are not worth the shortcut in storms.py
CAUSE = "cause"  # the holder of a hold that lasts only while its fault is the incident's cause


def report(node: NodeContext, finding: Finding, evidence: str) -> None:
    node.publish(place(node, finding, evidence))


def place(
    node: NodeContext, finding: Finding, evidence: str, hold: Hold | None = None, amount: int = 1
) -> Incident:
    """Add a finding to the incident that it belongs in. The caller publishes it."""
    incident = cascades.home_of(node, finding)
    if incident is None and not _make_room(node):
        finding = _overflow(finding)
        incident = node.incident_on(OVERFLOW)
    if incident is None:
        incident = _open(node, finding)
        # Not in `_open`: a fault of the boot before has no time on this boot's clock.
        incident.first_mono = node.now if node.wall is None else None
    is_storm = incident.counts.get(finding.fault, 0) >= _STORM_LINES
    before = _shape(node, incident) if is_storm else None
    _count(incident, finding, evidence, amount * node.times, node.wall)
    _count_failure(node, incident, finding)
    # A storm repeats its cause, which needs no judging again.
    if finding != incident.root or incident.status != "open" or incident.sent is None:
        _judge(node, incident, finding)
        cascades.learn_aliases(incident, finding)
    incident.last_seen = node.wall
    # Chatter that is milder than the incident neither prolongs it nor widens its cascade.
    if finding.severity == incident.severity:
        incident.last_mono = node.now
        _note_jobs(node, incident, finding)
        await_quiet(node, incident)
    if hold is not None and hold.holder == RULE and finding.quiet_s:
        # Its clearing line or quiet may end it. A latch would defeat the one, and a lasting hold the other.
        incident.holds = [each for each in incident.holds if each != hold]
        await_quiet(node, incident)
    elif hold is not None:
        if hold not in incident.holds and (hold.holder != RULE or len(incident.holds) < limits.CAUSES):
            incident.holds.append(hold)
        incident.due = None
    elif finding.severity != "info":
        incident.latched = True
    node.placements.append(
        Placement(incident, finding, amount, is_storm and before == _shape(node, incident))
    )
    return incident


def _shape(node: NodeContext, incident: Incident) -> tuple[object, ...]:
    """What a finding can change without an event."""
    size = len(incident.evidence) + len(incident.aliases) + len(incident.holds) + len(incident.jobs)
    return incident.root, incident.baseline, incident.latched, node.is_recent(incident), size


def place_past(
    node: NodeContext, finding: Finding, lines: Sequence[str], incident: Incident | None, again: bool
) -> Incident:
    """Add a finding about the boot before, to this incident or a new one. The caller publishes it.

    Unless it has failed `again`, the incident only learns more about a failure that it has already counted.
    """
    incident = incident or _open(node, finding)
    status, before = incident.status, (incident.severity, incident.action)
    if again:
        incident.root, incident.device, incident.note = finding, finding.device, "It happened again."
        incident.failures, incident.acknowledged = incident.failures + 1, False
        incident.evidence, incident.evidence_times = [], []
    if again or finding.fault not in incident.counts:
        _count(incident, finding, "", 1, None)
    add_lines(incident, lines, None)
    incident.status = "open"  # so that it is not judged to have come back
    _judge(node, incident, finding)
    if again:
        recurrence.judge(node, incident)
    if status == "resolved" or not (again or (incident.severity, incident.action) != before):
        incident.status = status
    if incident.status == "open":
        await_quiet(node, incident)
    return incident


def add_lines(incident: Incident, lines: Sequence[str], wall: int | None) -> None:
    """Keep further lines of a finding that is already counted."""
    for line in lines:
        if as_evidence(line) not in incident.evidence:
            _keep_line(incident, line, wall)


def add_evidence(incident: Incident, finding: Finding, evidence: str, wall: int | None = None) -> None:
    """Keep a line that changes no verdict. It goes out with the incident's next event."""
    _count(incident, finding, evidence, 1, wall)


def release(node: NodeContext, incident: Incident, gone: list[Hold]) -> None:
    """The faults behind these holds have cleared."""
    incident.holds = [hold for hold in incident.holds if hold not in gone]
    if incident.holds or incident.waits:
        return
    if not incident.latched:
        node.resolve(incident, "The fault has cleared.")
    elif any(hold.fatal and hold.subject == incident.root.subject for hold in gone):
        # Only a reset ends a fatal reading, and the log says nothing of resets.
        recurrence.note_repair(node, incident.root.subject)
        repaired(node, incident, "The probe no longer sees the fault.")
    else:
        await_quiet(node, incident)


def await_quiet(node: NodeContext, incident: Incident) -> None:
    """Silence is no recovery from a fatal fault. A drill has no repair to wait for."""
    lasting = incident.severity == "fatal" or incident.action == "service_hardware"
    waits = incident.holds or (lasting and not node.synthetic)
    incident.due = None if waits else node.deadline(incident.root.quiet_s or node.rules.quiet_s)


def restart_quiet_spells(node: NodeContext) -> None:
    """Lines were lost or unread until now, so the quiet so far proves nothing."""
    for incident in node.state.incidents:
        if incident.due is not None and not node.policy.conditions[incident.root.condition].blind:
            verifying = incident.status == "verifying"
            spell_s = node.rules.verify_s if verifying else incident.root.quiet_s or node.rules.quiet_s
            incident.due = node.deadline(spell_s, not_before=incident.due)


def repaired(node: NodeContext, incident: Incident, note: str) -> None:
    """A reboot or reset has happened, which may or may not have helped."""
    incident.repaired = True
    if incident.action == "service_hardware" and not node.synthetic:
        return
    incident.holds.clear()
    incident.waits.clear()
    if incident.severity == "info":
        node.resolve(incident, note)
    else:
        node.verify(incident, note, node.rules.verify_s)


def _open(node: NodeContext, finding: Finding) -> Incident:
    state = node.state
    incident = Incident(
        id=digest(state.node, state.boot, node.synthetic, node.cause, finding.subject, finding.fault),
        root=finding,
        device=finding.device,
        first_seen=node.wall,
        opened_in_maintenance=state.maintenance is not None,
        orders=[order_of(state.maintenance)] if state.maintenance else [],
    )
    state.incidents.append(incident)
    return incident


def _count(incident: Incident, finding: Finding, evidence: str, amount: int, wall: int | None) -> None:
    count = incident.counts.get(finding.fault)
    if count is not None:
        incident.counts[finding.fault] = count + amount
        # Repeats leave room for the rest of the cascade.
        if len(incident.evidence) < limits.EVIDENCE_LINES // 2 and evidence:
            _keep_line(incident, evidence, wall)
    elif len(incident.counts) < limits.CAUSES:
        incident.counts[finding.fault] = amount or 1
        if finding.code is not None and finding.code not in incident.codes:
            incident.codes.append(finding.code)
        if evidence:
            _keep_line(incident, evidence, wall)


def _keep_line(incident: Incident, text: str, wall: int | None) -> None:
    """Once the evidence is full, the newest line takes the last place."""
    if len(incident.evidence) >= limits.EVIDENCE_LINES:
        del incident.evidence[-1], incident.evidence_times[-1:]
    incident.evidence.append(as_evidence(text))
    incident.evidence_times.append(wall)


def _count_failure(node: NodeContext, incident: Incident, finding: Finding) -> None:
    """A failure is a fault's first line after a repair, or after a quiet spell."""
    if incident.severity == "info" or SEVERITY_RANK[finding.severity] < SEVERITY_RANK[incident.severity]:
        return
    last = incident.last_mono
    if incident.repaired or last is None or node.now - last > node.quiet:
        incident.failures, incident.repaired = incident.failures + 1, False


def _note_jobs(node: NodeContext, incident: Incident, finding: Finding) -> None:
    """The jobs that its lines name, or else those on the node."""
    if finding.job is None:
        if node.state.jobs and incident.root.job is None:
            incident.jobs = node.state.jobs[:JOBS_IN_AN_EVENT]
    elif finding.job and all(job.id != finding.job for job in incident.jobs):
        named = next((job for job in node.state.jobs if job.id == finding.job), Job(finding.job))
        incident.jobs = [*incident.jobs, named][:JOBS_IN_AN_EVENT]


def _judge(node: NodeContext, incident: Incident, finding: Finding) -> None:
    """The deepest finding is the cause, and the worst sets severity and action."""
    baseline.note(node, incident, finding)
    incident.families = sorted({*(incident.families or families_of(incident.root)), *families_of(finding)})
    returned = incident.status == "verifying"
    before = incident.severity, incident.action
    root = incident.root
    takes_over = (
        incident.sent is None
        or (returned and finding.depth >= root.depth)
        or cascades.is_deeper(finding, root, node.is_recent(incident))
    )
    if returned:
        incident.status, incident.note = "open", "The fault came back."
    if takes_over:
        incident.root, incident.device = finding, finding.device
        incident.counts.setdefault(finding.fault, 1)
        incident.holds = [hold for hold in incident.holds if hold.holder != CAUSE]
    if ACTION_RANK[finding.action] > ACTION_RANK[incident.action] or (returned and takes_over):
        incident.action = finding.action
        if not takes_over:
            incident.note = f"{finding.sentence(finding.device)}."
    incident.severity = max(incident.severity, finding.severity, key=SEVERITY_RANK.__getitem__)
    if returned or takes_over:
        recurrence.judge(node, incident)
    if returned or (incident.severity, incident.action) != before:
        incident.acknowledged = False


def _make_room(node: NodeContext) -> bool:
    incidents = node.state.incidents
    if len(incidents) < limits.INCIDENTS - 1:
        return True
    mild = next((each for each in incidents if each.severity == "info"), None)
    if mild is not None:
        node.resolve(mild, "Closed to make room: the node has too many incidents.")
    return mild is not None


def _overflow(finding: Finding) -> Finding:
    return Finding(
        subject=OVERFLOW,
        fault=OVERFLOW,
        condition="node.overflow",
        severity=finding.severity,
        action=finding.action,
        families=families_of(finding),
        summary=f"The node has more than {limits.INCIDENTS - 1} faults; the rest are counted here",
    )
