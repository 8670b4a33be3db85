import subprocess
import sys
from types import SimpleNamespace

import pytest

from kernwatch.model.times import SECOND
from tests.chaos import canaries, logs, parts, verdict
from tests.chaos.turmoil import Turmoil
from tests.support.processes import eventually
from tests.support.programs import need
from tests.support.worker import batch, line


@pytest.mark.timeout(600)
def test_one_disruption_of_each_kind_loses_and_invents_nothing():
    can_unshare = subprocess.run(["unshare", "--user", "--map-root-user", "--net", "true"]).returncode == 0
    need(can_unshare, "user namespaces, iproute2 and nftables")
    command = [sys.executable, "-m", "tests.chaos", "--nodes=24", "--disruptions=0"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout.splitlines()[-1:]) == (0, ["Flaws: none"]), done.stdout + done.stderr


FULL = "kernwatch: cannot use the history h.sqlite: database or disk is full; free some disk space"


@pytest.mark.parametrize(
    ("is_full", "words", "status", "is_flaw"),
    [(True, FULL, 2, False), (False, FULL, 2, True), (True, FULL, 1, True), (True, "Traceback", 2, True)],
)
def test_only_a_full_disk_excuses_an_exit(tmp_path, is_full, words, status, is_flaw):
    command = ["sh", "-c", f"echo '{words}' >&2; exit {status}"]
    host, disk = SimpleNamespace(address="", prefix=[]), SimpleNamespace(is_full=is_full)
    program = parts.Program("history", tmp_path / "history", command, {}, host, disk)
    turmoil = Turmoil([program], dice=None)
    eventually(lambda: not program.running)
    turmoil.wait(0)
    program.kill()
    assert turmoil.unexplained_exits == [f"history exited with status {status} ({words})"] * is_flaw
    assert turmoil.expected_exits.total() == (not is_flaw)


def test_an_all_clear_is_timed_from_the_fault_and_from_its_arrival():
    batches = [
        SimpleNamespace(value=lambda value=value: value, timestamp=lambda sent=sent: (2, sent * 1000))
        for (_, value), sent in [(batch("n", 90), 90), (batch("n", 101, line(100, canaries.FAULT)), 130)]
    ]
    delays = canaries.measure({"n": 100 * SECOND}, batches, {"n": [50, 120, 200]})
    assert delays == canaries.Delays(planted=1, seen_ok=1, in_kafka_s=70, unsent_s=20)


@pytest.mark.parametrize(
    ("flaw", "spoil"),
    [
        ("repeats", lambda events: events + events[:1]),
        ("missing", lambda events: events[1:]),
        ("invented", lambda events: [*events, events[0] | {"id": "x", "incident": "x"}]),
        ("different", lambda events: [events[0] | {"count": 99}, *events[1:]]),
        pytest.param("different", lambda events: [*events, events[-1] | {"count": 99}], id="changed repeat"),
        ("out of order", lambda events: [*events[-3::-1], *events[-2:]]),
        ("wrong fleet incidents", lambda events: events[:-1]),
    ],
)
def test_the_comparison_sees_each_flaw(flaw, spoil):
    events = verdict.offline(logs.node_log(number, seed=1) for number in range(8))
    assert not +verdict.compare(events, events)
    assert list(+verdict.compare(events, spoil(events))) == [flaw]
