"""Wrong clocks, older boots, foreign topics, saved logs, and records that make a writer raise."""

import sqlite3
from contextlib import closing

import pytest

from kernwatch.history import nodes, ports
from kernwatch.history.saved import SavedHistory
from kernwatch.history.store import Received
from kernwatch.history.writers import batches
from kernwatch.model.batches import VERSION, Header, encode_batch
from kernwatch.model.errors import ConfigError
from kernwatch.model.times import DAY, SECOND, to_rfc3339
from kernwatch.parsers.batches import BatchReader
from kernwatch.stream_app.engine.state import NodeState
from kernwatch.stream_app.engine.step import step_in_place
from kernwatch.stream_app.offline import Judge
from tests.history import site as made
from tests.history.site import OFF_THE_BUS, link, row

YEARS = 3650 * DAY


def record(site, seconds, *items, skew=0, **header):
    mono, wall = (seconds + 90_000) * SECOND, site.at(seconds) + skew
    head = Header(**{"v": VERSION, "node": "n1", "boot": "b", "through": mono, "wall": wall} | header)
    return encode_batch(head, [row(item, mono - 9 + n, wall - 9 + n) for n, item in enumerate(items)])


@pytest.fixture
def through_kafka(site):
    """Sends a batch that the broker takes at its true time. Its events are read first."""
    state = NodeState(node="n1")

    def send(seconds, *items, skew):
        parsed = BatchReader().read(record(site, seconds, *items, skew=skew))
        events = step_in_place(state, parsed.header, parsed.items, site.policy)
        site.history.store([Received(each, time=site.at(seconds)) for each in (*events, parsed)], {})

    return send


def node(site, seconds=0):
    return site.ask(nodes.node_by_name, site.policy, "n1", site.at(seconds - 120), 0)


@pytest.mark.parametrize("skew", [YEARS, 90 * SECOND, -YEARS], ids=["ahead", "a little", "behind"])
def test_a_wrong_clock_misleads_neither_presence_nor_why(site, through_kafka, skew):
    for seconds in range(-1500, -1000, 60):
        through_kafka(seconds, skew=skew)
    through_kafka(-1000, OFF_THE_BUS, skew=skew)
    [fault] = site.questions("why", ["n1"], site.at(-998), None).faults
    assert (fault.role, fault.incident.first_seen[:19]) == ("culprit", to_rfc3339(site.at(-1000) - 9)[:19])
    assert [node(site, now).state.presence for now in (-990, -860)] == ["live", "unseen"]


def test_a_backlog_is_no_wrong_clock(site, through_kafka):
    for turn in range(10):
        through_kafka(-600 + 60 * turn, skew=(-9000 + 600 * turn) * SECOND)
    assert node(site, -60).state.presence == "unseen"


def test_once_a_clock_is_mended_a_dead_port_is_down_and_its_incident_keeps_its_date(site, through_kafka):
    through_kafka(-900, made.ports("ACTIVE"), OFF_THE_BUS, skew=YEARS)
    through_kafka(-800, made.ports("DOWN"), *[OFF_THE_BUS] * 8, skew=0)
    through_kafka(-790, *[OFF_THE_BUS] * 8, skew=0)
    [only] = site.ask(ports.links_of, "n1", 0)
    assert (only.port.status, [change.up for change in only.changes]) == ("down", [True, False])
    [part] = site.questions("offenders", "gpu", None, None, 1)
    assert (part.occurrences, part.first_seen[:19]) == (10, to_rfc3339(site.at(-900) - 9)[:19])


def test_an_older_boots_batch_changes_nothing_about_the_present_one(site):
    site.take(record(site, -10, made.jobs("7"), made.ports("ACTIVE"), labels={"rack": "r1"}))
    old = {"boot": "old", "goodbye": True, "labels": {"rack": "r9"}}
    site.take(record(site, -80_000, made.jobs(), link("down"), skew=-3 * DAY, **old))
    now = node(site)
    assert (now.state.presence, now.labels, now.links[0].port.status) == ("live", {"rack": "r1"}, "up")
    assert site.questions("why_job", "7", None).job.end is None


def test_a_foreign_topics_node_is_heard_when_it_logs(site):
    foreign = {"through": 0, "wall": site.at(-90_000), "goodbye": True, "labels": {"shipper": "foreign"}}
    site.take(record(site, -5000, link("up"), **foreign), record(site, -1000, OFF_THE_BUS, **foreign))
    blamed, later = (site.questions("why", ["n1"], site.at(at), None) for at in (-998, -10))
    assert (blamed.verdict.node, blamed.unseen) == ("n1", [])
    assert [(gap.reason, gap.since[:19]) for gap in later.unseen] == [
        ("no_heartbeat", to_rfc3339(site.at(-1000) - 9)[:19])
    ]


@pytest.mark.parametrize("error", [KeyError, sqlite3.IntegrityError])
def test_a_batch_that_makes_a_writer_raise_leaves_nothing_and_stops_nothing(site, monkeypatch, caplog, error):
    def fail(*_):
        raise error

    monkeypatch.setattr(batches, "write_jobs", fail)
    site.take(
        site.batch("bad", -5, made.ports("ACTIVE"), made.jobs("7")),
        site.batch("good", -5, made.ports("ACTIVE")),
    )
    assert [port.node for port in site.ask(ports.find_ports, [], None, 9, 0, 0).ports] == ["good"]
    assert "please report it" in caplog.text


def test_storing_saved_logs_again_changes_nothing_and_a_live_history_refuses_them(site, tmp_path):
    story = [link("up"), link("down"), link("up"), OFF_THE_BUS, OFF_THE_BUS]
    parsed, judge = BatchReader().read(record(site, -9, *story, skew=-YEARS)), Judge(site.policy)
    judge.take(parsed.header, parsed.items)

    def save(path):
        with SavedHistory(path, site.settings) as saved:
            saved.add(parsed.header, parsed.items, [row("frob: wedged", 5, parsed.header.wall)])
            saved.add_verdicts(judge.verdicts())
        with closing(sqlite3.connect(path)) as db:
            assert db.execute("SELECT count FROM incidents").fetchall() == [(2,)]
            return list(db.iterdump())

    assert save(tmp_path / "saved") == save(tmp_path / "saved")
    site.send("n1", -1)
    with pytest.raises(ConfigError, match="of its own"):
        save(site.path)
