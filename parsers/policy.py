"""Gathers what the engine needs from the settings, and refuses at once what would fail later."""

from kernwatch.model.errors import ConfigError
from kernwatch.model.inventory import Inventory
from kernwatch.model.policy import Policy, overridden
from kernwatch.model.settings.load import settings_from
from kernwatch.model.settings.paths import typed_path
from kernwatch.model.settings.root import Settings
from kernwatch.model.settings.rules import Rules
from kernwatch.parsers.catalogue import load_catalogue
from kernwatch.parsers.conditions import load_conditions
from kernwatch.parsers.rules.rule import Matcher, all_rules

_FLEET_WIDE = ("patterns", "enforce", "fleet", "overrides")  # read where no node's labels are known


def load_policy(settings: Settings) -> Policy:
    rules = all_rules(settings.rules.patterns)
    for rule in rules:
        if rule.is_custom:
            _validate_pattern(rule)
    _validate_overrides(settings.rules)
    return Policy(
        settings.rules,
        load_catalogue(),
        load_conditions(),
        _inventory(settings),
        {rule.id: rule.keys for rule in rules},
    )


def _validate_pattern(rule: Matcher) -> None:
    import logging  # here, so that a scan with no site pattern starts sooner

    from kernwatch.parsers.rules.lint import prefix_problems

    rule.validate()
    for problem in prefix_problems(rule):
        logging.getLogger(__name__).warning("%s", problem)


def _validate_overrides(rules: Rules) -> None:
    for number, override in enumerate(rules.overrides, 1):
        try:
            if key := next((key for key in _FLEET_WIDE if key in override.set), None):
                raise ConfigError(f"rules.{key} is the same for all nodes, so set it under [rules].")
            settings_from({"rules": overridden(rules, [override])})
        except ConfigError as error:
            raise ConfigError(f"rules.overrides, entry {number}: {error}") from None


def _inventory(settings: Settings) -> Inventory:
    if settings.inventory is None:
        return Inventory()
    from kernwatch.parsers.inventory import load_inventory  # its libraries take long to import

    return load_inventory(typed_path(settings.inventory))
