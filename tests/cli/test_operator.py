"""The operators' commands, on a fleet and on one node's `watch`."""

import json
import socket

import pytest

from kernwatch.cli.main import kernwatch
from kernwatch.model.batches import encode_row
from kernwatch.model.coverage import PartitionReport
from kernwatch.model.events import NodeStatus
from kernwatch.operations.watch import outbox_path
from kernwatch.runtime.clock import wall_now
from kernwatch.runtime.kafka.coverage import COVERAGE_KEY
from kernwatch.sinks.outbox import Outbox
from tests.cli.in_process import run_here
from tests.sinks.events import event
from tests.support.journal import kernel
from tests.support.processes import eventually, run
from tests.support.timeline import link, xid


class Site:
    def __init__(self, env, runner=run_here):
        self.env, self._run = env, runner

    def run(self, *args, status=0):
        done = self._run(*args, env=self.env)
        assert done.returncode == status, done.stderr
        return done.stdout + done.stderr

    def incidents(self, *flags):
        return [
            json.loads(row)
            for row in self._run("incidents", "--json", *flags, env=self.env).stdout.splitlines()
        ]


@pytest.fixture(params=["watch", "kafka"])
def site(request, start, journal, receiver):
    node = ["--node", "n1", "--journal-dir", journal.path]
    env = {"KERNWATCH_LABELS__RACK": "r12"}
    if request.param == "watch":
        start("watch", *node, "--webhook", receiver.url, env=env)
    else:
        kafka = request.getfixturevalue("kafka")
        kafka.create_topics()
        env |= kafka.env
        for service in (["ship", *node], ["process"], ["deliver", "--webhook", receiver.url]):
            start(*service, env=env)
    journal.append([kernel(xid("9b", 79), 1000), kernel(xid("19", 13), 1001)])
    receiver.wait_for(1)
    return Site(env)


def test_an_operators_day(site, journal, receiver):
    [lost] = eventually(site.incidents)
    eventually(lambda: len(site.incidents("--all", "--node", "n[1-3]")) == 2)
    assert not site.incidents("--node", "n2")
    assert f"{lost['incident'][:8]}  n1" in site.run("incidents")

    assert "no unresolved incident" in site.run("resolve", "zzzz", status=2)
    assert "Resolved" in site.run("resolve", lost["incident"][:8], "--reason", "Riser replaced.")
    assert receiver.wait_for(2)[1]["note"] == "An operator resolved it. Riser replaced."

    site.run("mute", "--label", "rack = r12", "--for", "2 hours", "--reason", "recabling")
    assert "rack=r12 is muted until" in site.run("mute")
    journal.append([kernel(xid("3b", 48), 2000)])
    eventually(site.incidents)
    assert len(receiver.events) == 2
    site.run("mute", "--label", "rack=r12", "--end")
    assert receiver.wait_for(3)[2]["code"] == 48

    assert "knows no node called n2" in site.run("mute", "--node", "n2", "--for", "1s")
    assert "knows no node called n2" in site.run("forget", "n2", status=2)
    assert "Forgot n1" in site.run("forget", "n1")
    assert receiver.wait_for(4)[3]["status"] == "resolved"
    assert not site.incidents("--all")


def test_ack_maintenance_and_show(site, journal, receiver):
    [lost] = eventually(site.incidents)
    site.run("ack", lost["incident"][:8], "--note", "On my way.", "--by", "ada")
    assert receiver.wait_for(2)[1]["acknowledged"]

    assert "the nearest is rack=r12" in site.run("maintenance", "--label", "rak=R12", "--for", "1h", status=2)
    site.run("maintenance", "--label", "rack=r12", "--for", "2h", "--reason", "recabling", "--by", "bob")
    assert "recabling (bob)" in site.run("maintenance")
    assert "(acknowledged) (maintenance) GPU" in site.run("incidents")
    flaps = [kernel(link(state), 2000 + at_s) for at_s, state in enumerate(["down", "up"] * 10)]
    journal.append([*flaps, kernel(xid("3b", 48), 2100)])
    eventually(lambda: len(site.incidents()) == 3)
    held = {each["code"]: each["incident"] for each in site.incidents()}
    site.run("maintenance", "--node", "n1", "--end", "--by", "cy")
    assert [each["code"] for each in receiver.wait_for(3)] == [79, 79, 48]

    shown = site.run("show", held[None][:8])
    assert "maintenance by bob: recabling" in shown
    assert "maintenance ended by cy" in shown
    assert "webhook was not told: the node was in maintenance" in shown
    shown = site.run("show", lost["incident"][:8])
    assert "2026-03-01 21:36:40  NVRM: Xid" in shown
    assert ("ack by ada: On my way." in shown, "webhook was told of change 1" in shown) == (True, True)
    assert "No node is in maintenance" in site.run("maintenance")


def test_incidents_gives_no_all_clear_without_proof(kafka):
    def said(judged_through, inventory=0, **status):
        report = PartitionReport(
            partition=0, partitions=1, judged_through=judged_through, valid_for=10**9, inventory=inventory
        )
        kafka.produce(kafka.topics.status, f"{COVERAGE_KEY}0", encode_row(report))
        kafka.produce(kafka.topics.status, "n1", encode_row(NodeStatus(node="n1", **status)))
        return Site(kafka.env).run("incidents")

    kafka.create_topics()
    assert said(wall_now()) == "No incident above info is unresolved.\n"
    assert "no all-clear.\nkernwatch: Nothing has been judged since 1970" in said(0)
    assert "no all-clear.\nkernwatch: Not reporting, so unknown: n1." in said(wall_now(), presence="silent")
    assert "no all-clear.\nkernwatch: In the inventory but never heard" in said(wall_now(), inventory=2)
    blind = event(node="n1", condition="node.no_log", severity="info")
    assert "no all-clear.\nkernwatch: No kernel log is being read" in said(wall_now(), incidents=[blind])


@pytest.mark.parametrize(
    ("args", "message"),
    [
        (["mute", "--for", "1h"], "give --node or --label"),
        (["mute", "--node", "n1"], "either --for or --end"),
        (["mute", "--node", "n1", "--for", "soon"], "like 30m"),
        (["mute", "--label", "rack", "--for", "1h"], "rack=r12"),
        (["resolve"], "name an incident"),
        (["incidents", "--state-dir", "/nonexistent"], "`watch` has never run in /nonexistent"),
    ],
)
def test_a_mistake_names_its_fix(args, message):
    assert message in Site({}).run(*args, status=2)


def test_a_dead_broker_is_one_sentence():
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        said = Site({}, run).run("incidents", "--brokers", f"127.0.0.1:{deaf.getsockname()[1]}", status=2)
    assert (len(said.splitlines()), "does not answer" in said) == (1, True)


@pytest.mark.parametrize("name", ["ship", "process", "deliver", "serve", "watch", "demo", "check", "doctor"])
def test_one_set_of_flags_starts_any_service(name):
    context = kernwatch.get_command(None, name).make_context(name, ["--state-dir", "a", "--sysfs", "b"])
    assert (context.params["state_dir"], context.params["sysfs"]) == ("a", "b")


def test_text_that_the_locale_cannot_write_is_escaped(tmp_path):
    Outbox(outbox_path(tmp_path)).close()
    flags = ["--state-dir", tmp_path, "--label", "rack=北", "--for", "1h"]
    assert r"rack=\u5317 is muted" in Site({"PYTHONIOENCODING": "latin-1"}, run).run("mute", *flags)
