"""What `doctor` and start-up say of a site's patterns."""

import pytest

from kernwatch.model.errors import ConfigError
from kernwatch.model.settings.load import settings_from
from kernwatch.parsers.policy import load_policy
from kernwatch.parsers.rules.lint import enforceable, review


def verdict(**rules):
    problems, notes = review(load_policy(settings_from({"rules": rules})))
    return "warning" if problems else "pass", " ".join([*problems, *notes])


@pytest.mark.parametrize(
    "contains", ["kernel: nvme", "Mar  2 10:00:00 n1 kernel: nvme", "[   12.345678] nvme"]
)
def test_text_that_no_message_holds_loads_with_a_warning(contains, caplog):
    status, said = verdict(patterns={"mine": {"contains": contains}})
    assert status == "warning"
    assert "rules.patterns.mine.contains starts with" in said
    assert "sees only the message" in caplog.text


@pytest.mark.parametrize(
    ("keys", "problem"),
    [
        ({"samples": ["ata1: reset"]}, 'samples: "ata1: reset" does not match'),
        ({"samples": ["kernel: nvme0: reset"]}, "give only the message"),
        ({"near_misses": ["nvme0: fine"]}, 'near_misses: "nvme0: fine" matches'),
        ({"contains": "nvme\xa0nvme0"}, "contains holds U+00A0"),
        ({"regex": "can\u2019t"}, "regex holds U+2019"),
        ({"clears": "is back"}, "must be in the clearing line too"),
        ({"clears": "is back", "clearing_samples": ["disk is back"]}, "does not match"),
    ],
)
def test_doctor_checks_samples(keys, problem):
    status, said = verdict(patterns={"mine": {"contains": "nvme", **keys}})
    assert status == "warning"
    assert problem in said


@pytest.mark.parametrize("key", ["summary", "next_step", "part", "whole"])
def test_braces_that_name_no_group_are_pointed_out(key):
    keys = {"contains": "acmefan", "regex": r"(?<fan>fan\d)", key: "{fan} of {psu}, {psu}"}
    status, said = verdict(patterns={"mine": keys})
    assert status == "warning"
    assert said.count("names no group") == said.count(f"mine.{key}: {{psu}} names no group") == 1


def test_an_overlap_is_named_but_needs_no_fixing():
    status, said = verdict(patterns={"a": {"contains": "NVRM: Xid"}, "b": {"contains": "synd 0x10"}})
    assert status == "pass"
    assert "patterns.a does not get the lines that are read as gpu.xid" in said
    assert "patterns.b and rule mlx5.halted_by_heat match the same lines; the rule gets them" in said


def test_an_overlap_with_a_later_family_names_the_winner():
    said = verdict(patterns={"a": {"contains": "nvme nvme"}})[1]
    assert "patterns.a and rule disks.nvme_dead match the same lines; the rule gets them" in said
    assert "patterns.a and rule disks.nvme_down match the same lines; your pattern gets them" in said


def test_the_families_that_could_be_enforced_are_those_that_are_on_and_raise_tickets():
    rules = {"enforce": ["disks"], "families": {"nfs": {"enabled": False}}}
    families = enforceable(load_policy(settings_from({"rules": rules})))
    assert "lustre" in families
    assert {"disks", "nfs", "segfaults", "mlx5"}.isdisjoint(families)


def test_a_mistyped_family_is_named():
    assert 'did you mean "mlx5"?' in verdict(enforce=["mlx"])[1]
    assert verdict(families={"pcei": {"enabled": False}})[0] == "warning"
    assert verdict(enforce=["mlx5", "a", "custom.a"], patterns={"a": {"contains": "nvme"}})[0] == "pass"


@pytest.mark.parametrize(
    ("rules", "message"),
    [
        ({"patterns": {"a": {"contains": "nvme", "for_s": 5}}}, "add clears"),
        ({"patterns": {"a": {"contains": "nvme", "sum": "n"}}}, "names no group"),
        ({"patterns": {"a": {"contains": "nvme", "clears": "("}}}, "clears is not a regular"),
        ({"overrides": [{"labels": {}, "set": {"quiet": 5}}]}, 'entry 1: .*did you mean "quiet_s"'),
        ({"overrides": [{"labels": {}, "set": {"enforce": []}}]}, "the same for all nodes"),
    ],
)
def test_a_key_that_could_never_work_is_refused(rules, message):
    with pytest.raises(ConfigError, match=message):
        load_policy(settings_from({"rules": rules}))
