"""What is wrong with a rule that still loads, and which lines a site's pattern shares with built-in rules."""

import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import NamedTuple

from kernwatch.model.families import ALWAYS_ENFORCED, CUSTOM, SHIPPER, families_of_rule
from kernwatch.model.policy import Policy
from kernwatch.model.settings.patterns import GROUP_IN_TEXT
from kernwatch.model.settings.rules import Rules
from kernwatch.parsers.rules.rule import Matcher, all_rules, built_in_rules
from kernwatch.parsers.shapes import SHAPES

# What syslog and dmesg put before a message. Rules never see it.
_LOG_PREFIX = re.compile(r"\^?(?:(?:.*\d\d:\d\d:\d\d\S* \S+)? ?kernel: ?|\[ *\d+\.\d{6}\] ?)+")
_OTHER_PREFIX = re.compile(r"(?:\[[^\]]{1,40}\] )+|.{0,40}\d\d:\d\d:\d\d\S* \S+ [\w.-]+\[\d+\]: ")
_TYPOGRAPHY = re.compile(r"[\xa0\u2018\u2019\u201c\u201d]")


class Review(NamedTuple):
    problems: list[str]  # to be fixed
    notes: list[str]


def review(policy: Policy) -> Review:
    """All that `doctor` says of the rules."""
    own = [rule for rule in all_rules(policy.rules.patterns) if rule.is_custom]
    problems = [problem for rule in own for problem in problems_of(rule)]
    notes = list(overlaps(policy.rules))
    if idle := enforceable(policy):
        notes.append(f"These families only notify, until rules.enforce lists them: {', '.join(idle)}.")
    return Review([*problems, *unknown_names(policy)], notes)


def enforceable(policy: Policy) -> list[str]:
    """The families that raise tickets, and that take no node out of service yet."""
    rules = {rule_id: policy.tuned_rule(rule_id) for rule_id in policy.line_rules}
    raising = {families_of_rule(each)[0] for each, rule in rules.items() if rule and rule.severity != "info"}
    return sorted(raising - ALWAYS_ENFORCED - set(policy.rules.enforce))


def without_prefix(line: str) -> str:
    """The message in a line that was pasted from a log."""
    prefix = _LOG_PREFIX.match(line) or _OTHER_PREFIX.match(line)
    return line[prefix.end() :] if prefix else line


def problems_of(rule: Matcher) -> list[str]:
    return [*prefix_problems(rule), *_sample_problems(rule), *_wording_problems(rule)]


def prefix_problems(rule: Matcher) -> Iterator[str]:
    texts = {"contains": rule.contains, "regex": [rule.keys.regex or ""], "clears": [rule.keys.clears or ""]}
    for key, values in texts.items():
        for prefix in filter(None, map(_LOG_PREFIX.match, values)):
            yield (
                f'{rule.title}.{key} starts with "{prefix[0]}", which the log puts before a message. '
                "A pattern sees only the message, so leave that out."
            )
        if pasted := _TYPOGRAPHY.search("".join(values)):
            yield (
                f"{rule.title}.{key} holds U+{ord(pasted[0]):04X}, a space or quote from a web page that "
                "logs seldom have. Type it again as a plain one."
            )


def _sample_problems(rule: Matcher) -> Iterator[str]:
    keys = rule.keys
    expected = {"samples": False, "clearing_samples": True, "near_misses": None}
    for key, clears in expected.items():
        for text in getattr(keys, key):
            fields = rule.read(text)
            if (fields and fields["clears"]) is not clears:
                found = "does not match" if fields is None else "clears it" if fields["clears"] else "matches"
                yield f'{rule.title}.{key}: "{text}" {found}.'
            elif key != "near_misses" and _LOG_PREFIX.match(text):
                yield f'{rule.title}.{key}: "{text}" starts with the log\'s prefix; give only the message.'
    if keys.clears and not keys.clearing_samples and not any(text in keys.clears for text in rule.contains):
        yield f"{rule.title}.contains must be in the clearing line too; add clearing_samples to check that."


def _wording_problems(rule: Matcher) -> Iterator[str]:
    for key in ("summary", "next_step", "part", "whole"):
        for name in dict.fromkeys(GROUP_IN_TEXT.findall(getattr(rule.keys, key) or "")):
            if name not in rule.expression.groupindex:
                yield f"{rule.title}.{key}: {{{name}}} names no group of regex, so it is shown as it stands."


def unknown_names(policy: Policy) -> Iterator[str]:
    """Only a warning, since a file may be shared with a later release that has more families."""
    rules, ids = policy.rules, policy.line_rules
    families = ALWAYS_ENFORCED.union(
        [SHIPPER], *map(families_of_rule, ids), (i for i in ids if i.startswith(f"{CUSTOM}."))
    )
    tuned = {*rules.families}.union(*(override.set.get("families", ()) for override in rules.overrides))
    for key, names, known in ("enforce", rules.enforce, families), ("families", tuned, families.union(ids)):
        for name in sorted(set(names) - known):
            hint = "".join(f'; did you mean "{near}"?' for near in get_close_matches(name, known, 1))
            yield f'setting rules.{key}: nothing is called "{name}"{hint or "."}'


def overlaps(rules: Rules) -> Iterator[str]:
    """Found from both sides' samples, and for the shapes in code from their literals."""
    for own in (rule for rule in all_rules(rules.patterns) if rule.is_custom):
        kinds = {
            shape.kind
            for shape in SHAPES
            if shape.source in own.sources
            and (
                any(shape.read(text) is not None for text in own.keys.samples)
                or (not shape.then and any(a in b or b in a for a in shape.literals for b in own.contains))
            )
        }
        if kinds:
            yield f"{own.title} does not get the lines that are read as {', '.join(sorted(kinds))}."
        for other in built_in_rules():
            samples = (*own.keys.samples, *other.keys.samples)
            if set(own.sources) & set(other.sources) and any(own.read(t) and other.read(t) for t in samples):
                winner = "the rule" if other.reads_first or other.rank > own.rank else "your pattern"
                yield f"{own.title} and {other.title} match the same lines; {winner} gets them."
