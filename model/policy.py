"""Everything that the engine needs to know beyond a node's own state."""

from collections.abc import Iterable, Mapping
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import asdict, replace

from kernwatch.model.codes import Catalogue
from kernwatch.model.conditions import ConditionTable
from kernwatch.model.families import CUSTOM, families_of_rule
from kernwatch.model.inventory import Host, Inventory
from kernwatch.model.settings.patterns import Pattern, has_labels
from kernwatch.model.settings.rules import NodeOverride, Rules


class Policy(Struct, frozen=True):
    rules: Rules
    catalogue: Catalogue  # as NVIDIA has it: the engine lays `rules.xid` and `rules.sxid` over it
    conditions: ConditionTable
    inventory: Inventory = field(default_factory=Inventory)
    line_rules: Mapping[str, Pattern] = {}  # by id: FAMILY.NAME, or custom.NAME for the site's
    _overridden: dict[tuple[int, ...], "Policy"] = {}  # a cache, by the overrides that apply

    def host(self, node: str) -> Host:
        name = self.inventory.name_of(node)
        return self.inventory[name] if name else Host()

    def tuned_rule(self, rule_id: str) -> Pattern | None:
        """The rule with `rules.families` laid over it, or None if that switches it off."""
        rule, tunings = self.line_rules[rule_id], self.rules.families
        if not tunings:
            return rule
        changes: dict[str, object] = {}
        for name in (*families_of_rule(rule_id), rule_id):
            if tuning := tunings.get(name):
                changes |= {key: value for key, value in asdict(tuning).items() if value is not None}
        if not changes.pop("enabled", True):
            return None
        # A family's `count` or `for_s` changes only the rules that already have one. Otherwise a `count` of 5
        # for `disks` would make a dead drive wait for lines that never come.
        own = tunings.get(rule_id)
        if rule.count == 1 and not rule_id.startswith(f"{CUSTOM}.") and not (own and own.count):
            changes.pop("count", None)
        if not rule.for_s:
            changes.pop("for_s", None)
        return replace(rule, **changes) if changes else rule

    def for_labels(self, labels: Mapping[str, str]) -> "Policy":
        """The policy for a node with these labels."""
        overrides = self.rules.overrides
        if not overrides:
            return self
        chosen = tuple(at for at, each in enumerate(overrides) if has_labels(labels, each.labels))
        if not chosen:
            return self
        if chosen not in self._overridden:
            tree = overridden(self.rules, [overrides[at] for at in chosen])
            rules = msgspec.convert(tree, Rules, strict=False, str_keys=True)
            self._overridden[chosen] = replace(self, rules=rules)
        return self._overridden[chosen]


def overridden(rules: Rules, overrides: Iterable[NodeOverride]) -> dict[str, Any]:
    """The `[rules]` table with each override laid over it in turn."""
    tree: dict[str, Any] = msgspec.to_builtins(replace(rules, overrides=()), str_keys=True)
    for override in overrides:
        tree = _merged(tree, override.set)
    return tree


def _merged(base: Any, over: Any) -> Any:
    if not isinstance(base, dict) or not isinstance(over, dict):
        return over
    return base | {key: _merged(base.get(key), value) for key, value in over.items()}
