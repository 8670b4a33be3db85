"""Every built-in rule comes with its proof, and a new family needs only its file."""

import json
import os
import re
import shutil
import subprocess
import sys
from itertools import product
from pathlib import Path

import pytest

import kernwatch
from kernwatch.model.batches import KERNEL, Line
from kernwatch.model.conditions import matches
from kernwatch.model.settings.patterns import Pattern
from kernwatch.parsers import messages, reference
from kernwatch.parsers.conditions import load_conditions
from kernwatch.parsers.messages import Parser
from kernwatch.parsers.rules.files import rule_files
from kernwatch.parsers.rules.lint import problems_of
from kernwatch.parsers.rules.rule import Matcher, built_in_rules
from tests.support.processes import run

ROOT = Path(__file__).parents[2]
PARSER = Parser()
each_rule = pytest.mark.parametrize("rule", built_in_rules(), ids=lambda rule: rule.id)


@each_rule
def test_a_rule_has_samples_a_near_miss_and_a_source(rule):
    keys = rule.keys
    rule.validate()
    assert keys.samples
    assert keys.near_misses
    assert keys.source
    assert bool(keys.clearing_samples) == bool(keys.clears)
    assert problems_of(rule) == []
    assert [
        text for text in rule.contains if text not in "\n".join(keys.samples + keys.clearing_samples)
    ] == []


@each_rule
def test_a_rule_gets_its_own_samples_but_not_a_quotation_of_them(rule):
    for text in rule.keys.samples:
        assert PARSER.parse(Line(text=text, mono=0, source=rule.sources[0])).rule == rule.id
    for text in rule.keys.samples + rule.keys.clearing_samples:
        assert PARSER.prefilter.hits(json.dumps(text).encode())
        assert rule.read(f'audit: type=1400 name="/tmp/{text}"') is None


@each_rule
def test_a_rule_names_only_conditions_that_exist(rule):
    keys, conditions = rule.keys, load_conditions().names()
    if not keys.evidence_only and (keys.condition or not keys.signal):
        assert keys.condition in conditions
        assert keys.summary
    assert all(any(matches(name, [wanted]) for name in conditions) for wanted in keys.echo_of)


def test_a_file_has_no_unknown_table():
    assert set().union(*rule_files().values()) <= {"conditions", "fragments", "defaults", "rules"}


@pytest.mark.parametrize(("severity", "winner"), [("warning", "custom.mine"), ("fatal", "disks.dead")])
def test_a_sites_pattern_comes_before_a_later_family_unless_that_is_more_severe(
    monkeypatch, severity, winner
):
    later = Matcher("disks", "dead", Pattern(contains="nvme0: dead", severity=severity))
    loaded = messages.all_rules
    monkeypatch.setattr(messages, "all_rules", lambda patterns: [later, *loaded(patterns)])
    parser = Parser({"mine": Pattern(contains="nvme")})
    assert parser.parse(Line(text="nvme nvme0: dead", mono=0)).rule == winner


def test_the_family_in_the_manual_needs_only_its_file(tmp_path):
    manual = (ROOT / "docs/contributing.md").read_text().partition("## Adding a family")[2]
    package = tmp_path / "kernwatch"
    shutil.copytree(Path(kernwatch.__file__).parent, package)
    (package / "parsers/rules/fans.toml").write_text(
        re.search(r"```toml[^\n]*\n(.*?)```", manual, re.DOTALL)[1]
    )
    lines = ["fan2 stalled", "fan3 stalled", "fan2 set to 9000 rpm", "fan2 stalled", "fan2 stalled"]
    lines.append("fan2 is spinning again")
    (tmp_path / "dmesg").write_text(
        "".join(f"[{900 + at}.000000] acmefan: {text}\n" for at, text in enumerate(lines))
    )

    def python(*words):
        env = os.environ | {"PYTHONPATH": f"{tmp_path}:{ROOT}"}
        return subprocess.run(
            [sys.executable, "-m", *words], cwd=tmp_path, env=env, capture_output=True, text=True
        )

    events = [json.loads(row) for row in python("kernwatch", "scan", "--json", "dmesg").stdout.splitlines()]
    assert [(each["device"]["name"], each["severity"], each["status"], each["count"]) for each in events] == [
        ("fan2", "warning", "resolved", 3),
        ("fan3", "info", "open", 1),
    ]
    ticket = events[0]
    assert (ticket["condition"], ticket["families"]) == ("fan.stalled", ["fans"])
    assert ticket["next_step"] == "Check fan2 for an obstruction, or replace it."
    proof = python("pytest", "--noconftest", "-p", "no:cacheprovider", __file__, "-k", "fans.stalled")
    assert "4 passed" in proof.stdout


def test_a_pattern_can_read_a_unit_from_saved_logs(tmp_path):
    (tmp_path / "k.toml").write_text(
        '[rules.patterns.fm]\ncontains = "switch lost"\nunit = "fabric.service"\n'
    )
    entry = {"MESSAGE": "switch lost", "_TRANSPORT": "stdout", "SYSLOG_IDENTIFIER": "fabric"}
    rows = [json.dumps(entry | {"_SYSTEMD_UNIT": unit}) for unit in ("fabric.service", "user@1000.service")]
    rows += [f"Mar  2 10:00:00 n1 {tag}: switch lost" for tag in ("fabric[7]", "bash[8]", "kernel")]
    (tmp_path / "log").write_text("\n".join(rows))
    done = run("scan", "--signals", "--config", tmp_path / "k.toml", tmp_path / "log")
    assert [json.loads(row)["line"] for row in done.stdout.splitlines()] == [1, 3]


# A job chooses its process's name, 15 bytes at most, and the names of its files.
JOBS_TEXT = [
    "{name}[4410]: segfault at 0 ip 0000000000401000 sp 00007ffd6e1b2c48 error 4 in {file}[400000+1000]",
    "traps: {name}[912] trap invalid opcode ip:401126 sp:7ffc8a7f9d60 error:0 in {file}[401000+1000]",
    "{name} (4410): drop_caches: 3",
    "process '{file}' started with executable stack",
    "EXT4-fs warning (device sda1): dx_probe:822: inode #2: lblock 0: comm {name}: path {file}",
]


@each_rule
def test_no_name_that_a_job_chooses_forges_a_rules_line(rule):
    for sample, form, cut in product(rule.keys.samples + rule.keys.clearing_samples, JOBS_TEXT, range(16)):
        for file in {sample, sample[cut:]}:
            if rule.sources == (KERNEL,) and rule.read(form.format(name=sample[:cut], file=file)):
                assert rule.keys.severity == "info"
                assert rule.keys.condition.startswith("job.")


def test_the_page_of_conditions_is_current():
    assert (ROOT / "docs/conditions.md").read_text() == reference.page(), "run `make docs`"
