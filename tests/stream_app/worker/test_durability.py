"""Whatever stops a worker, the next one ends with the events and states of an undisturbed run."""

import asyncio
import signal
from types import SimpleNamespace

import pytest
from confluent_kafka.admin import AlterConfigOpType, ConfigEntry, ConfigResource, ResourceType
from msgspec import json

from kernwatch.model.batches import Header, Resolve, encode_batch
from kernwatch.parsers.batches import BatchReader
from kernwatch.parsers.policy import load_policy
from kernwatch.stream_app.processor import Processor
from kernwatch.stream_app.worker.consumer import SafeConsumer
from tests.support.processes import eventually
from tests.support.worker import BOOTED, batch, is_ready, metric, xid


def faults(nodes, rounds, first=0):
    """Each batch opens an incident on another GPU, so that a skipped one shows."""
    return [
        batch(f"gpu-{node}", 1000 + 400 * turn, xid(999 + 400 * turn, slot=turn + 1))
        for turn in range(first, first + rounds)
        for node in range(nodes)
    ]


def assert_as_undisturbed(pipeline, batches):
    reader, processor = BatchReader(), Processor(load_policy(pipeline.kafka.settings()))
    states, events, statuses = {}, [], {}
    for node, value in batches:
        outcome = processor.process(states.get(node), reader.read(value))
        states[node] = outcome.state
        statuses[node] = outcome.status or statuses[node]
        events += outcome.events
    assert events

    eventually(lambda: pipeline.states() == {node: json.decode(state) for node, state in states.items()})
    published = pipeline.statuses()
    assert {node: published[node] for node in statuses} == json.decode(json.encode(statuses))
    found = {event["id"]: event for event in pipeline.events() if event["node"] != "*"}
    assert found == {event.id: json.decode(json.encode(event)) for event in events}


def limit_size(kafka, topic, size):
    entry = ConfigEntry("max.message.bytes", str(size), incremental_operation=AlterConfigOpType.SET)
    resource = ConfigResource(ResourceType.TOPIC, topic, incremental_configs=[entry])
    kafka.admin.incremental_alter_configs([resource])[resource].result()


@pytest.mark.parametrize("step", ["step", "send", "ack", "state"])
def test_a_crash_between_two_steps_loses_nothing(pipeline, step):
    batches = faults(nodes=2, rounds=2)
    worker = pipeline.ready(fault=f"crash after {step}")
    eventually(lambda: pipeline.kafka.committed("worker", pipeline.kafka.topics.logs))
    pipeline.send(*batches)
    assert worker.wait(60) == -signal.SIGKILL

    pipeline.start()

    assert_as_undisturbed(pipeline, batches)


def test_a_crash_before_the_commit_repeats_records_but_no_event_or_write(pipeline):
    batches = faults(nodes=3, rounds=3)
    pipeline.send(*batches)
    first = pipeline.start(fault="never commit")
    assert_as_undisturbed(pipeline, batches)
    first.kill()
    writes = len(pipeline.kafka.read(pipeline.node_state))

    second = pipeline.start()
    eventually(lambda: metric(second, "kernwatch_lines_total") == len(batches))

    assert len(pipeline.kafka.read(pipeline.kafka.topics.events)) == len(batches)
    assert len(pipeline.kafka.read(pipeline.node_state)) == writes


@pytest.mark.parametrize("topic", ["events", "node-state"])
def test_a_refused_write_stops_the_worker_short_of_the_record(pipeline, kafka, topic):
    batches = faults(nodes=1, rounds=2)
    limit_size(kafka, f"{kafka.prefix}.{topic}", 100)
    pipeline.send(*batches)
    worker = pipeline.start()

    assert worker.wait(60) == 2
    assert f"refused a write to {kafka.prefix}.{topic}" in worker.log
    assert "Traceback" not in worker.log

    limit_size(kafka, f"{kafka.prefix}.{topic}", 1_000_000)
    pipeline.start()
    assert_as_undisturbed(pipeline, batches)


def test_the_commit_waits_for_a_slow_changelog_and_the_watchdog_does_not(pipeline, kafka):
    batches = faults(nodes=1, rounds=2)
    pipeline.send(*batches)
    (partition,) = {message.partition() for message in kafka.read(kafka.topics.logs)}
    worker = pipeline.start(fault="slow changelog", WORKER__STUCK_AFTER_S=8)

    eventually(lambda: "hanging" in worker.output)
    assert worker.wait(60) == 2
    assert "no progress for 8 seconds" in worker.log
    assert kafka.committed("worker", kafka.topics.logs).get(partition, 0) == 0

    pipeline.start()
    assert_as_undisturbed(pipeline, batches)


def test_restarts_with_a_backlog_skip_nothing(pipeline):
    batches = []
    for restart in range(2):
        backlog = faults(nodes=60, rounds=8, first=8 * restart)
        pipeline.send(*backlog)
        batches += backlog
        worker = pipeline.ready()
        assert worker.stop() == 0

    pipeline.start()

    assert_as_undisturbed(pipeline, batches)


def test_state_follows_partitions_to_a_second_worker_and_back(pipeline):
    batches = []

    def send_round():
        batches.extend(faults(nodes=12, rounds=1, first=len(batches) // 12))
        pipeline.send(*batches[-12:])

    def shares():
        if len(batches) < 12 * 40:
            send_round()
        return [metric(worker, "kernwatch_nodes") for worker in (first, second)]

    first = pipeline.ready()
    send_round()
    second = pipeline.start()
    eventually(lambda: all(counts := shares()) and sum(counts) == 12)
    send_round()
    assert_as_undisturbed(pipeline, batches)  # so the first must read what the second has written
    assert second.stop() == 0
    send_round()

    assert_as_undisturbed(pipeline, batches)
    eventually(lambda: metric(first, "kernwatch_nodes") == 12)


@pytest.mark.parametrize("topic", ["status", "state"])
def test_a_late_write_of_a_stalled_worker_is_put_right(pipeline, kafka, topic):
    """It stalls at the worst moment: after its lease was checked, and before its write."""

    def written():
        messages = kafka.read(kafka.topics.status if topic == "status" else pipeline.node_state)
        return [message.value() for message in messages if message.key() == b"gpu-0"]

    batches = faults(nodes=1, rounds=1)
    pipeline.send(*batches)
    stalled = pipeline.start(fault=f"stall at {topic}")
    eventually(lambda: "stalling" in stalled.output)
    heir = pipeline.start()
    eventually(pipeline.states)
    resolve = Resolve(wall=BOOTED, incidents=[pipeline.events()[0]["incident"]])
    batches.append(("gpu-0", encode_batch(Header(v=1, node="gpu-0"), [resolve])))
    pipeline.send(batches[-1])
    assert_as_undisturbed(pipeline, batches)
    outdated, *_, current = in_time = written()

    stalled.send_signal(signal.SIGCONT)

    eventually(lambda: "rejoins its group" in stalled.log)
    assert outdated in written()[len(in_time) :]
    eventually(lambda: written()[-1] == current)  # it only asks for the repair, which the owner then makes
    assert_as_undisturbed(pipeline, batches)
    assert heir.stop() == 0
    eventually(lambda: is_ready(stalled) and metric(stalled, "kernwatch_nodes") == 1)
    assert metric(stalled, "kernwatch_open_incidents") == 0


def test_a_worker_that_lost_its_lease_commits_nothing():
    """The commit timer can fire between that loss and the rebalance, and aiokafka raises for no offsets."""
    evicted = SimpleNamespace(_finished={}, _committed={("logs", 0): 7})
    assert asyncio.run(SafeConsumer.commit(evicted)) is False


def test_recovery_passes_over_a_late_state(pipeline, kafka):
    first = pipeline.ready()
    for writes, fault in enumerate(faults(nodes=1, rounds=2), 1):
        pipeline.send(fault)
        eventually(lambda writes=writes: len(kafka.read(pipeline.node_state)) == writes)
    assert first.stop() == 0
    old = kafka.read(pipeline.node_state)[0]
    kafka.produce(pipeline.node_state, old.key(), old.value(), headers=old.headers())

    second = pipeline.ready()

    assert metric(second, "kernwatch_open_incidents") == 2
