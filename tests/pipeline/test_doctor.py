"""`doctor`: each finding names its fix, and nothing is changed or sent."""

import json
import re

import pytest
from confluent_kafka.cimpl import NewTopic

from deploy.kafka.launch import free_port
from tests.support.journal import entry, kernel
from tests.support.processes import eventually, run


@pytest.fixture
def doctor(journal):
    def doctor(*flags, env=None):
        """The exit status, and each check's result and details."""
        done = run("doctor", "--journal-dir", journal.path, *flags, env=env)
        assert done.stderr == ""
        rows = re.findall(r"^(\w+(?: \S+)?) {2,}(\w+) +(.*(?:\n .*)*)", done.stdout, re.MULTILINE)
        return done.returncode, {name: (result, details) for name, result, details in rows[1:]}

    return doctor


def test_a_sound_set_up_passes_and_no_sink_gets_an_event(doctor, journal, kafka, receiver, tmp_path):
    journal.append([kernel("Linux version", 1)])
    kafka.create_topics()
    env = kafka.env | {"KERNWATCH_SINKS__TICKETS__TYPE": "kafka"}
    status, checks = doctor("--webhook", receiver.url, "--state-dir", tmp_path / "new", env=env)

    del checks["extras"]  # they depend on this machine
    assert "no worker has reported" in checks.pop("coverage")[1]
    assert {name: result for name, (result, _) in checks.items()} == dict.fromkeys(
        ["settings", "state", "log", "broker", "topics", "sink webhook", "sink tickets"], "pass"
    )
    assert status == 0
    assert [request.method for request in receiver.requests] == ["HEAD"]
    assert not (tmp_path / "new").exists()
    assert f"{kafka.prefix}.tickets" not in kafka.admin.list_topics(timeout=30).topics


def test_every_fault_is_reported_in_one_run_with_its_fix(doctor, journal, tmp_path):
    journal.append([entry("no kernel line", 1)])
    (tmp_path / "file").touch()
    nobody = f"127.0.0.1:{free_port()}"
    status, checks = doctor(
        *("--inventory", tmp_path / "absent.csv", "--state-dir", tmp_path / "file/state"),
        *("--brokers", nobody, "--webhook", f"http://{nobody}/s3cret", "--alertmanager", "no url"),
    )
    fixes = {
        "settings": "absent.csv",
        "state": "choose another --state-dir",
        "log": "check --journal-dir",
        "broker": "check --brokers",
        "sink webhook": "kernwatch test-sink webhook",
        "sink alertmanager": "write it as http://",
    }
    for name, fix in fixes.items():
        assert checks[name][0] in ("fatal", "warning")
        assert fix in checks[name][1]
    assert (status, checks["topics"][0]) == (1, "skipped")
    assert "s3cret" not in str(checks)


@pytest.mark.parametrize(
    ("topic", "fix"),
    [
        ({"topic": "other", "num_partitions": 1}, "`kernwatch topics` creates them"),
        ({"topic": "logs", "num_partitions": 3}, "has 3 partitions"),
        ({"topic": "logs", "num_partitions": 4, "config": {"cleanup.policy": "compact"}}, "set it to delete"),
    ],
)
def test_topics_are_judged_but_never_created(doctor, kafka, topic, fix):
    def names():
        return [name for name in kafka.admin.list_topics(timeout=30).topics if name.startswith(kafka.prefix)]

    name = f"{kafka.prefix}.{topic['topic']}"
    kafka.admin.create_topics([NewTopic(**topic | {"topic": name})])[name].result()
    eventually(names)
    status, checks = doctor(env=kafka.env)
    assert (status, fix in checks["topics"][1], names()) == (1, True, [name])


def test_without_brokers_kafka_is_left_alone(doctor, journal):
    journal.append([kernel("Linux version", 1)])
    status, checks = doctor()
    assert (status, checks["broker"][0], checks["sinks"][0]) == (0, "skipped", "skipped")


def test_a_mistyped_key_is_named(journal):
    done = run("doctor", "--journal-dir", journal.path, env={"KERNWATCH_BROKRES": "x"})
    assert (done.returncode, 'did you mean "brokers"?' in done.stderr) == (2, True)


def test_a_warning_about_a_pattern_is_said_once(doctor, tmp_path):
    (tmp_path / "site.toml").write_text('[rules.patterns.odd]\ncontains = "kernel: odd"\nsummary = "Odd"\n')
    _, checks = doctor("--config", tmp_path / "site.toml")  # the fixture finds nothing on stderr
    assert (checks["settings"][0], checks["settings"][1].count("rules.patterns.odd")) == ("warning", 1)


def test_foreign_topics_and_their_fields_are_checked(doctor, kafka):
    topics = {name: f"{kafka.prefix}.{name}" for name in ("absent", "empty", "sound", "odd")}
    for answer in kafka.admin.create_topics(
        [NewTopic(name, 2, 1) for name in [*topics.values()][1:]]
    ).values():
        answer.result()
    kafka.produce(topics["sound"], None, b'{"host": "n1", "message": "noise", "facility": "0"}')
    kafka.produce(topics["odd"], None, b'{"machine": "n1", "message": "noise", "facility": "0"}')
    status, checks = doctor(env=kafka.env | {"KERNWATCH_FOREIGN__TOPICS": json.dumps([*topics.values()])})

    found = {name: checks[f"foreign {topic}"] for name, topic in topics.items()}
    assert [result for result, _ in found.values()] == ["fatal", "warning", "pass", "fatal"]
    assert ("foreign.topics" in found["absent"][1], "foreign.fields.host" in found["odd"][1]) == (True, True)
    assert status == 1


def test_it_says_how_many_of_a_patterns_examples_it_tried(doctor, kafka, tmp_path):
    (tmp_path / "k.toml").write_text(
        '[rules.patterns.fan]\ncontains = "fan failed"\nsamples = ["fan failed"]\nnear_misses = ["fan ok"]\n'
        '[rules.patterns.untried]\ncontains = "psu failed"\n'
    )
    result, details = doctor("--config", tmp_path / "k.toml", env=kafka.env)[1]["settings"]
    assert result == "pass"
    assert re.findall(r"pattern .*", details) == ["pattern fan is right about 2 example lines"]
