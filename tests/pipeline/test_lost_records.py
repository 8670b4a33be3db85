"""Logs that expire unread, and topics that are deleted or gain partitions under running services."""

import json
from contextlib import closing

import pytest
from confluent_kafka import TopicPartition
from confluent_kafka.admin import NewPartitions

from kernwatch.model.batches import Header, Resolve, encode_batch
from kernwatch.sinks.contracts import View
from kernwatch.sinks.kafka.feed import KafkaFeed
from tests.support.processes import eventually, run
from tests.support.worker import BOOTED, batch, xid

QUICK = {"RULES__FLEET__SILENT_HOLD_S": 1.5}


def nodes(count, first=0):
    return [f"gpu-{number}" for number in range(first, first + count)]


def break_gpus(pipeline, names, at_s=1000):
    pipeline.send(*(batch(node, at_s, xid(at_s)) for node in names))


def faulty(pipeline):
    return {node for node, status in pipeline.statuses().items() if status["incidents"] and node != "*"}


def settle(pipeline, worker):
    """Stop a worker that has judged all that was sent."""
    ends = pipeline.kafka.ends(pipeline.kafka.topics.logs)
    read = lambda: pipeline.kafka.committed("worker", pipeline.kafka.topics.logs)  # noqa: E731
    eventually(lambda: all(read().get(number, -1) >= end for number, end in ends.items()))
    assert worker.stop() == 0


def expire(kafka):
    ends = [TopicPartition(kafka.topics.logs, *end) for end in kafka.ends(kafka.topics.logs).items()]
    for answer in kafka.admin.delete_records(ends).values():
        answer.result()


def remake(kafka, topic):
    kafka.admin.delete_topics([topic])[topic].result()
    eventually(lambda: topic not in kafka.admin.list_topics(timeout=30).topics)
    kafka.create_topics()


def add_partitions(kafka, topic, total):
    kafka.admin.create_partitions([NewPartitions(topic, total)])[topic].result()
    eventually(lambda: len(kafka.admin.list_topics(timeout=30).topics[topic].partitions) == total)


def restart(pipeline, worker, said):
    assert (worker.wait(90), said in worker.log) == (2, True)
    return pipeline.ready()


def listed(kafka):
    """The nodes with a GPU incident, according to `incidents`."""
    rows = map(json.loads, run("incidents", "--json", env=kafka.env).stdout.splitlines())
    return {row["node"] for row in rows if row["condition"] == "gpu.xid"}


def lost_topics(pipeline):
    return [event["summary"].split()[1] for event in pipeline.events(condition="fleet.topic_lost")]


def test_expired_logs_are_a_gap_on_their_nodes_and_on_many_one_incident(pipeline, kafka):
    worker = pipeline.ready(**QUICK)
    pipeline.send(batch("known", 1000, labels={"rack": "r1"}))
    settle(pipeline, worker)
    break_gpus(pipeline, ["known", "new"], at_s=1100)
    expire(kafka)
    pipeline.send(batch("new", 1200))

    worker = pipeline.ready(**QUICK)
    eventually(lambda: len(pipeline.events()) == 2)
    assert {(each["node"], each["condition"], *each["labels"]) for each in pipeline.events()} == {
        ("known", "node.log_gap", "rack"),
        ("new", "node.log_gap"),
    }

    pipeline.send(*(batch(node, 1000) for node in nodes(20)))
    settle(pipeline, worker)
    break_gpus(pipeline, nodes(20), at_s=1100)
    expire(kafka)
    # As Kafka does after a week without a worker.
    group = kafka.topics.group("worker")
    kafka.admin.delete_consumer_groups([group])[group].result()
    pipeline.ready(**QUICK)

    def members():
        many = pipeline.events(condition="fleet.log_gap")
        return {member["node"] for event in many[-1:] for member in event["members"]}

    eventually(lambda: members() >= {*nodes(20)})
    assert len({event["incident"] for event in pipeline.events()}) == 3


def test_logs_that_expire_after_they_were_read_are_no_gap(pipeline, kafka):
    worker = pipeline.ready(**QUICK)
    pipeline.send(batch("gpu-0", 1000))
    settle(pipeline, worker)
    read = kafka.committed("worker", kafka.topics.logs)
    for answer in kafka.admin.delete_records(
        [TopicPartition(kafka.topics.logs, *each) for each in read.items()]
    ).values():
        answer.result()

    worker = pipeline.ready(**QUICK)
    break_gpus(pipeline, ["gpu-0"], at_s=1100)
    settle(pipeline, worker)
    assert [record for record in kafka.read(kafka.topics.fleet) if b"lost_" in record.value()] == []


def test_a_new_status_topic_is_filled_again_and_a_follower_drops_nothing_meanwhile(pipeline, kafka, caplog):
    def followed():
        return {event.node for event in (feed.view() or View()).incidents} - {"*"}

    worker = pipeline.ready()
    break_gpus(pipeline, nodes(4))
    with closing(KafkaFeed(kafka.settings())) as feed:
        eventually(lambda: followed() == {*nodes(4)})

        remake(kafka, kafka.topics.status)
        eventually(lambda: "reading it again" in caplog.text and feed.connected)
        assert followed() == {*nodes(4)}
        restart(pipeline, worker, f"topic {kafka.topics.status} was deleted")
        break_gpus(pipeline, ["gpu-4"])
        eventually(lambda: followed() == {*nodes(5)})

    eventually(lambda: listed(kafka) == {*nodes(5)})
    assert eventually(lambda: lost_topics(pipeline)) == [kafka.topics.status]


def test_after_the_states_are_lost_a_ticket_goes_on_and_can_be_closed(pipeline, kafka):
    worker = pipeline.ready()
    break_gpus(pipeline, nodes(3))
    eventually(lambda: faulty(pipeline) == {*nodes(3)})
    settle(pipeline, worker)
    tickets = {event["node"]: event["incident"] for event in pipeline.events()}

    remake(kafka, pipeline.node_state)
    pipeline.ready()
    order = encode_batch(Header(v=1, node="gpu-0"), [Resolve(wall=BOOTED, incidents=[tickets["gpu-0"]])])
    pipeline.send(
        ("gpu-0", order),
        batch("gpu-1", 90_000, xid(90_000)),
        batch("gpu-2", 90_000),
    )
    eventually(lambda: faulty(pipeline) == {"gpu-1", "gpu-2"})
    pipeline.send(batch("gpu-2", 90_000, boot="boot-2", booted_s=100_000))

    eventually(lambda: faulty(pipeline) == {"gpu-1"})
    assert {event["incident"] for event in pipeline.events(condition="gpu.xid")} == {*tickets.values()}
    assert eventually(lambda: lost_topics(pipeline)) == [pipeline.node_state]


def test_after_the_fleets_state_is_lost_its_incidents_end_and_a_silence_is_reported_again(pipeline, kafka):
    quick = QUICK | {"RULES__FLEET__SILENT_AFTER_S": 1}
    worker = pipeline.ready(**quick)
    pipeline.send(batch("gpu-0", 1000))
    eventually(lambda: pipeline.statuses().get("*"))
    assert worker.stop() == 0

    remake(kafka, f"{kafka.prefix}.fleet-state")
    pipeline.ready(**quick)

    eventually(lambda: len(pipeline.events(condition="node.silent")) == 3)
    assert [event["status"] for event in pipeline.events(node="gpu-0")] == ["open", "resolved", "open"]


def test_a_sink_misses_no_fault_when_the_events_topic_is_made_again(pipeline, kafka, start, receiver):
    worker = pipeline.ready()
    start("deliver", "--webhook", receiver.url, env=kafka.env)
    break_gpus(pipeline, nodes(5))
    receiver.wait_for(5)

    remake(kafka, kafka.topics.events)
    break_gpus(pipeline, nodes(4, first=5), at_s=5000)
    restart(pipeline, worker, "")

    eventually(lambda: {event["node"] for event in receiver.events} == {"*", *nodes(9)})
    assert len(receiver.events) == 10


def test_more_status_partitions_hide_no_incident_and_doctor_names_them(pipeline, kafka):
    worker = pipeline.ready()
    pipeline.send(*(batch(node, 900) for node in nodes(7)))
    eventually(lambda: len(pipeline.statuses()) == 7)

    add_partitions(kafka, kafka.topics.status, 9)
    restart(pipeline, worker, "has gained partitions")
    break_gpus(pipeline, nodes(7))

    eventually(lambda: len(pipeline.events()) == 7)
    eventually(lambda: listed(kafka) == {*nodes(7)})
    assert f"{kafka.topics.status} has gained partitions" in " ".join(
        run("doctor", env=kafka.env).stdout.split()
    )


@pytest.mark.parametrize("also_states", [False, True])
def test_more_logs_partitions_stop_the_worker_and_its_advice_works(pipeline, kafka, also_states):
    unset = {"KAFKA__PARTITIONS": 7}
    worker = pipeline.ready()
    break_gpus(pipeline, nodes(6))
    eventually(lambda: len(pipeline.states()) == 6)

    for topic in [kafka.topics.logs] + [pipeline.node_state] * also_states:
        add_partitions(kafka, topic, 7)
    assert (worker.wait(90), "has gained partitions" in worker.log) == (2, True)
    worker = pipeline.start(**unset)
    assert (worker.wait(90), f"delete {pipeline.node_state}" in worker.log) == (2, True)
    doctor = run("doctor", env=kafka.env | {"KERNWATCH_KAFKA__PARTITIONS": "7"})
    assert f"delete {pipeline.node_state}" in " ".join(doctor.stdout.split())

    kafka.admin.delete_topics([pipeline.node_state])[pipeline.node_state].result()
    pipeline.ready(**unset)
    eventually(lambda: [len(state["incidents"]) for state in pipeline.states().values()] == [1] * 6)
