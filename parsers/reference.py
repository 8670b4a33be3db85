"""Conditions and rules in words, for `explain` and docs/conditions.md, which running this module prints."""

from collections.abc import Iterator, Sequence

from kernwatch.model.conditions import Condition
from kernwatch.model.families import ALWAYS_ENFORCED, CUSTOM, families_of_rule
from kernwatch.model.policy import Policy
from kernwatch.model.settings.patterns import GROUP_IN_TEXT, Pattern, as_tuple
from kernwatch.model.settings.rules import Rules
from kernwatch.model.times import in_words
from kernwatch.model.verdicts import usual_next_step
from kernwatch.parsers.conditions import load_conditions
from kernwatch.parsers.explanations import aligned, markdown_table
from kernwatch.parsers.rules.rule import built_in_rules

_PREFACE = """\
# Conditions and rules

<!-- Generated: python -m kernwatch.parsers.reference > docs/conditions.md -->

Every kind of fault that kernwatch reports, and every built-in [rule](rules.md).
Xids have [their own page](xids.md). `explain` adds the next step, and applies your settings:

```sh
kernwatch explain disk.nvme
kernwatch explain lustre
kernwatch explain "nfs: server nas1 not responding, still trying"
```

The rules were checked against their drivers' source and public reports, not against failing hardware. Their
verdicts are model-labelled.
"""

_SIGNALS = {
    "link.down": "The port went down: see the link logic",
    "link.up": "The port came up",
    "nic.tx_timeout": "The port stalled as it transmitted",
    "nic.cable_error": "The port has a faulty cable or transceiver",
    "nic.cable_plugged": "A cable was plugged in",
    "nic.cable_unplugged": "A cable was unplugged",
    "nic.probed": "The driver took the adapter",
}
_ENDS_JOB = {"info": "Yes", "warning": "As a ticket", "fatal": "If `fatal`", "never": "No"}


def explain_name(name: str, policy: Policy) -> str | None:
    """What a condition, family or rule is. None if nothing has this name."""
    rules = policy.line_rules
    if name in rules:
        return explain_rule(name, policy)
    raising = [each for each, rule in rules.items() if rule.condition == name and not rule.evidence_only]
    if raising or name in policy.conditions.names():
        return "\n\n".join([_condition(name, policy), *(explain_rule(each, policy) for each in raising)])
    members = [each for each in rules if name in families_of_rule(each)]
    return "\n\n".join(explain_rule(each, policy) for each in members) or None


def names(policy: Policy) -> set[str]:
    return {*policy.conditions.names(), *policy.line_rules}.union(*map(families_of_rule, policy.line_rules))


def explain_rule(rule_id: str, policy: Policy) -> str:
    tuned, family = policy.tuned_rule(rule_id), families_of_rule(rule_id)[0]
    rule = tuned or policy.line_rules[rule_id]
    acts = family in ALWAYS_ENFORCED or family in policy.rules.enforce
    rows = {"Reads": [_first_line(text) for text in rule.samples[:1] or as_tuple(rule.contains)]}
    if tuned is None:
        rows["Verdict"] = ["None: your settings switch it off."]
    elif _opens_incident(rule):
        rows |= {
            "Condition": [rule.condition or rule_id],
            "Verdict": [f"{rule.severity}, {rule.action}{_threshold(rule)}"],
            "Follows": [", ".join(rule.echo_of)] if rule.echo_of else [],
            "Next step": [_next_step(rule)],
            "Cleared by": [_ending(rule, policy.rules)],
            "Isolation": [] if acts else [f'None, until rules.enforce lists "{family}".'],
            "Runbook": [rule.runbook] if rule.runbook else [],
        }
    return "\n".join([f"Rule {rule_id}: {_meaning(rule)}", "", *aligned(rows)])


def _condition(name: str, policy: Policy) -> str:
    row = policy.conditions[name]
    rows = {
        "Blames": [row.part.replace("_", " ") or "no part"],
        "Ends a job": [_ENDS_JOB[row.ends_job].replace("`", "")],
    }
    return "\n".join([f"{name}: {row.meaning}", "", *aligned(rows)])


def _opens_incident(rule: Pattern) -> bool:
    return not rule.evidence_only and bool(rule.condition or not rule.signal)


def _meaning(rule: Pattern) -> str:
    if rule.evidence_only:
        return "Evidence for an incident that is already open"
    if not _opens_incident(rule):
        return _SIGNALS.get(rule.signal or "", "A report on an adapter")
    summary = _with_placeholders(rule.summary or "A line matched")
    return f"{rule.noun} PART {summary}" if rule.noun else summary


def _next_step(rule: Pattern) -> str:
    if rule.next_step:
        return _with_placeholders(rule.next_step)
    if (rule.severity, rule.action) == ("warning", "none"):
        return "Read the lines in the evidence."
    return usual_next_step(rule.severity, rule.action)


def _with_placeholders(template: str) -> str:
    return GROUP_IN_TEXT.sub(lambda group: group[1].upper(), template)


def _threshold(rule: Pattern) -> str:
    terms = []
    if rule.count > 1:
        unit = "in all" if rule.sum else "separate times" if rule.apart_s else "lines"
        terms.append(f"at {rule.count:,} {unit} within {in_words(rule.within_s)}")
    if rule.for_s:
        terms.append(f"after {in_words(rule.for_s)} with no clearing line")
    return f", {' and '.join(terms)}" if terms else ""


def _ending(rule: Pattern, rules: Rules) -> str:
    quiet = f"{in_words(rule.quiet_s or rules.quiet_s)} without the fault"
    if rule.action == "service_hardware":
        return "An operator"
    if rule.clears and rule.lingers:
        return f"The clearing line, then {quiet}"
    if rule.clears:
        return f"The clearing line, or {quiet if rule.quiet_s else 'a reboot'}"
    if rule.severity == "fatal" or rule.until_reboot:
        return f"A reboot, then {in_words(rules.verify_s)} without the fault"
    return quiet


def _first_line(text: str) -> str:
    first, more, _ = text.strip().partition("\n")
    return first + " …" * bool(more)


def page() -> str:
    table = load_conditions()
    by_family: dict[str, list[tuple[str, Pattern]]] = {}
    for rule in built_in_rules():
        by_family.setdefault(families_of_rule(rule.id)[0], []).append((rule.name, rule.keys))
    conditions = [_condition_row(name, table[name]) for name in sorted(table.names())]
    conditions.append(_condition_row(f"{CUSTOM}.NAME", table[f"{CUSTOM}.*"]))
    headings = ["Rule", "Says", "Condition", "Verdict", "Cleared by", "Source"]
    return "\n".join(
        [
            _PREFACE,
            markdown_table("Conditions", ["Condition", "Meaning", "Blames", "Can end a job"], conditions),
            *(
                markdown_table(f"`{name}`", headings, [*_rule_rows(rules)])
                for name, rules in by_family.items()
            ),
        ]
    )


def _condition_row(name: str, row: Condition) -> list[str]:
    return [f"`{name}`", row.meaning, row.part.replace("_", " "), _ENDS_JOB[row.ends_job]]


def _rule_rows(rules: Sequence[tuple[str, Pattern]]) -> Iterator[list[str]]:
    for name, rule in rules:
        verdict = ["", "", ""]
        if _opens_incident(rule):
            judged = f"`{rule.severity}`, `{rule.action}`{_threshold(rule)}"
            verdict = [f"`{rule.condition}`", judged, _ending(rule, Rules())]
        yield [f"`{name}`", _meaning(rule), *verdict, rule.source]


if __name__ == "__main__":
    print(page(), end="")
