"""The detector for lines that a rule matched, whether the rule is built in or the site's.

| The rule has    | Its line                                            | Its clearing line         |
|-----------------|-----------------------------------------------------|---------------------------|
| `count`         | is `info` until the window holds that many          | does not reset the count  |
| `for_s`         | is `info`, and starts a wait                        | ends the wait             |
| `clears`        | keeps the incident open, unless there is `quiet_s`  | resolves it               |
| `lingers`       | the same                                            | starts its quiet spell    |
| `until_reboot`  | keeps the incident open                             |                           |
| `evidence_only` | is added to an open incident, or dropped            |                           |
| `unless`        | is only evidence, just after one of those rules'    |                           |
"""

import math
from collections.abc import Mapping
from functools import lru_cache
from operator import itemgetter

from msgspec.structs import replace

from kernwatch.model import limits
from kernwatch.model.devices import Device
from kernwatch.model.families import CUSTOM, families_of_rule
from kernwatch.model.settings.patterns import GROUP_IN_TEXT, Pattern, has_labels
from kernwatch.model.signals import Signal
from kernwatch.model.text import printable
from kernwatch.model.times import micros
from kernwatch.stream_app.engine import baseline, cascades, gpus, incidents, ports
from kernwatch.stream_app.engine.context import NodeContext
from kernwatch.stream_app.engine.findings import RULE, Depth, Finding, card, slot
from kernwatch.stream_app.engine.state import Hold, Incident, Wait

_amount = itemgetter(1)
_NO_ADVICE = "Read the lines in the evidence, and find out what they mean for the node's jobs."


def on_line(node: NodeContext, signal: Signal) -> Signal | None:
    """Apply every rule that the line clears, and the first that it matches on this node.

    Returns that rule's signal, for any detector that also reads its kind.
    """
    chosen = None
    for each in (signal, *signal.also):
        if each.clears:
            _clear(node, each)
        elif chosen is None and (rule := _rule_here(node, each.rule or "")):
            chosen = each
            if rule.condition or not rule.signal:
                _report(node, rule, each, _outranked(node, signal) if each is signal else None)
    return chosen


def finding_of(node: NodeContext, signal: Signal) -> Finding | None:
    """What the signal's rule makes of it, before any threshold. None if the rule is off on this node."""
    rule = _rule_here(node, signal.rule or "")
    return _finding(node, rule, signal) if rule else None


def waited(node: NodeContext, wait: Wait) -> None:
    """No clearing line came in time."""
    for incident in node.state.incidents:
        incident.waits = [each for each in incident.waits if each is not wait]
    home = _place(node, wait.finding, "", amount=0, clearable=True)
    home.waits.append(replace(wait, due=None))
    node.publish(home)


def _rule_here(node: NodeContext, rule_id: str) -> Pattern | None:
    """The rule with the site's tuning laid over it, or None if it does not apply to this node now."""
    rule = node.policy.tuned_rule(rule_id)
    if rule is None or (rule.labels and not has_labels(node.state.labels, rule.labels)):
        return None
    return None if rule.boot_grace_s and node.now < micros(rule.boot_grace_s) else rule


def _outranked(node: NodeContext, signal: Signal) -> Finding | None:
    """What a site's pattern makes of a line that a more severe rule took from it."""
    if signal.also and signal.pattern is None:
        for each in signal.also:
            rule = _rule_here(node, each.rule or "") if each.pattern and not each.clears else None
            if rule and rule.count == 1 and not (rule.for_s or rule.evidence_only or rule.signal):
                return _finding(node, rule, each)
    return None


def _report(node: NodeContext, rule: Pattern, signal: Signal, outranked: Finding | None) -> None:
    finding, text = _finding(node, rule, signal), signal.line.text
    if rule.evidence_only:
        if incident := cascades.explained_by(node, finding):
            incidents.add_evidence(incident, finding, text, node.wall)
            cascades.learn_aliases(incident, finding)
        return
    if rule.unless and (excuse := _excuse(node, rule)):
        incidents.add_evidence(excuse, finding, text, node.wall)
        return
    amount = _number(signal.groups.get(rule.sum, "")) if rule.sum else 1
    if not amount:
        return
    enough = rule.count == 1 or tally(node, rule, finding, amount * node.times) >= rule.count
    wait = _wait_of(node, finding) if rule.for_s else None
    confirmed = enough and (not rule.for_s or (wait is not None and wait.due is None))
    so_far = finding if confirmed else _unconfirmed(finding)
    incident = _place(node, so_far, text, amount, bool(rule.clears) or (rule.until_reboot and confirmed))
    if rule.for_s and enough and wait is None and len(incident.waits) < limits.CAUSES:
        incident.waits.append(Wait(finding=finding, due=node.deadline(rule.for_s), cause=node.cause))
    if outranked is not None:
        baseline.add_outranked(node, incident, outranked)
    node.publish(incident)


@lru_cache(maxsize=256)
def _unconfirmed(finding: Finding) -> Finding:
    return replace(finding, severity="info", action="none", advice="")


def _excuse(node: NodeContext, rule: Pattern) -> Incident | None:
    """A recent incident that holds a line of one of the rules in `unless`."""
    faults = {name.removeprefix(f"{CUSTOM}.") for name in rule.unless}
    recent = (each for each in node.state.incidents if each.status == "open" and node.is_recent(each))
    return next((each for each in recent if not faults.isdisjoint(each.counts)), None)


def _place(node: NodeContext, finding: Finding, evidence: str, amount: int, clearable: bool) -> Incident:
    hold = Hold(holder=RULE, subject=finding.subject, fault=finding.fault) if clearable else None
    return incidents.place(node, finding, evidence, hold, amount)


def _clear(node: NodeContext, signal: Signal) -> None:
    """A clearing line that names no part clears them all."""
    rule = node.policy.line_rules[signal.rule or ""]
    finding = _finding(node, rule, signal)
    names_part = bool(signal.pci or signal.interface or finding.device.name or rule.whole)

    def is_meant(other: Hold | Finding) -> bool:
        return other.fault == finding.fault and (other.subject == finding.subject or not names_part)

    for incident in list(node.state.incidents):
        waits = [wait for wait in incident.waits if is_meant(wait.finding)]
        # A rate limit can hide a part's first line, and then perhaps the other parts' clearing lines.
        ended = [wait for wait in waits if wait.finding.piece == finding.piece] or waits
        incident.waits = [wait for wait in incident.waits if wait not in ended]
        if len(ended) < len(waits):
            continue
        gone = [hold for hold in incident.holds if hold.holder == RULE and is_meant(hold)]
        if gone or ended or (rule.quiet_s and incident.status == "open" and is_meant(incident.root)):
            incident.latched |= rule.lingers and incident.severity != "info"
            incidents.add_evidence(
                incident, replace(finding, fault=f"{finding.fault} cleared"), signal.line.text, node.wall
            )
            incidents.release(node, incident, gone)


def _finding(node: NodeContext, rule: Pattern, signal: Signal) -> Finding:
    """A storm repeats a few lines, so each is built once in a step. A port's names can change at any line."""
    key = signal.rule, signal.clears, signal.pci, signal.interface, *signal.groups.values()
    finding = node.findings.get(key)
    if finding is None or rule.incident == "port":
        finding = node.findings[key] = _new_finding(node, rule, signal)
    return finding


def _new_finding(node: NodeContext, rule: Pattern, signal: Signal) -> Finding:
    rule_id, groups = signal.rule or "", signal.groups
    name = signal.pattern or rule_id
    part = groups.get("part")
    if rule.part and all(groups.get(group) for group in GROUP_IN_TEXT.findall(rule.part)):
        part = _filled(rule.part, groups)
    device = Device(pci=signal.pci, interface=signal.interface, name=printable(part) if part else None)
    group = rule.incident or (f"{CUSTOM} {name}" if signal.pattern else name)
    subject, device = _subject(node, group, signal, device)
    alias = f"{group} {groups['alias']}" if groups.get("alias") else None
    piece = None
    if rule.whole:
        # A GPU's own lines must still find the incident that it shares with other GPUs.
        alias = subject if group == "gpu" and signal.pci else alias
        subject, piece = f"{group} {_filled(rule.whole, groups)}", groups.get("part") or signal.pci
    matched = f'A line matched the pattern "{name}"' + (f" for {device.name}" if device.name else "")
    needs_advice = rule.action == "none" and rule.severity == "warning"
    return Finding(
        subject=subject,
        fault=rule.signal or name,
        condition=rule.condition or f"{CUSTOM}.{name}",
        severity=rule.severity,
        action=rule.action,
        noun=rule.noun,
        summary=_filled(rule.summary, groups) if rule.summary else matched,
        advice=_filled(rule.next_step, groups) if rule.next_step else _NO_ADVICE if needs_advice else "",
        device=device,
        depth=Depth[rule.role.upper()],
        leads_to=rule.leads_to,
        families=families_of_rule(rule_id),
        echo_of=rule.echo_of,
        alias=alias,
        piece=piece,
        pinned=bool(groups.get("pinned")),
        quiet_s=rule.quiet_s,
        runbook=rule.runbook,
        shared=rule.shared,
    )


def _subject(node: NodeContext, group: str, signal: Signal, device: Device) -> tuple[str, Device]:
    """Four names of `incident` stand for the subjects that the detectors in code use."""
    if group == "adapter":
        return card(device.pci) if device.pci else f"{device.name or 'unnamed'} adapter", device
    if group == "port":
        port = ports.of_signal(node, signal)
        return (port.subject, port.device) if port else ("unnamed port", device)
    known = gpus.device_at(node, device.pci).updated(replace(device, pci=None))
    if group == "gpu":
        return slot(device.pci or "unnamed gpu"), known
    if group == gpus.DRIVER:
        return gpus.DRIVER, device
    return f"{group} {device.name or device.pci or device.interface}", known


def _filled(template: str, groups: Mapping[str, str]) -> str:
    """Braces that name no group stay as they are."""
    if "{" not in template:
        return template
    return GROUP_IN_TEXT.sub(lambda use: printable(groups[use[1]]) if use[1] in groups else use[0], template)


def _number(text: str) -> int:
    """A line whose number is missing or absurd still counts once."""
    return int(text) if text.isdecimal() and len(text) <= limits.SUM_DIGITS else 1


def tally_key(finding: Finding) -> str:
    return f"{finding.fault} {finding.piece or finding.subject}"


def tally(node: NodeContext, rule: Pattern, finding: Finding, amount: int) -> int:
    """Add to this rule's window for this part, and return what the window holds."""
    tallies, within = node.state.tallies, micros(rule.within_s)
    key = tally_key(finding)
    window = tallies.pop(key, [])
    if window and node.now - min(window)[0] > within:
        window = [entry for entry in window if node.now - entry[0] <= within]
    since_last = node.now - window[-1][0] if window else math.inf
    if rule.apart_s and since_last < micros(rule.apart_s):
        pass  # one more line of the spell that is already counted
    elif rule.count > limits.TALLY_ENTRIES and since_last <= within // limits.TALLY_ENTRIES:
        # A large count is kept in buckets, so its lines may leave the window one bucket early.
        window[-1] = window[-1][0], window[-1][1] + amount
    else:
        window.append((node.now, 1 if rule.apart_s else amount))
    tallies[key] = window = window[-min(rule.count, limits.TALLY_ENTRIES + 1) :]
    if len(tallies) > limits.TALLIES:
        del tallies[next(iter(tallies))]  # the one that has been quiet the longest
    return sum(map(_amount, window))


def _wait_of(node: NodeContext, finding: Finding) -> Wait | None:
    wanted = finding.subject, finding.piece, finding.fault
    for incident in node.state.incidents:
        for wait in incident.waits:
            if (wait.finding.subject, wait.finding.piece, wait.finding.fault) == wanted:
                return wait
    return None
