import json
import signal

from confluent_kafka.admin import NewTopic

from kernwatch.model.batches import Forget, Header, Resolve, encode_batch, encode_row
from kernwatch.model.fleet import FleetRecord
from kernwatch.runtime.kafka.connection import Connection
from tests.support.processes import eventually, run
from tests.support.worker import BOOTED, Pipeline, batch, get, line, metric, xid


def test_a_fault_becomes_an_event_a_status_and_metrics(kafka, start, monkeypatch):
    monkeypatch.setenv("APP_VERSION", "1.2.3")  # meant for another program, but Faust would read it
    pipeline = Pipeline(kafka, start)
    worker = pipeline.ready()  # and it creates the topics

    pipeline.send(batch("gpu-1", 1000, line(998, "usb 1-1: new device"), xid(999)))

    (message,) = eventually(lambda: kafka.read(kafka.topics.events))
    event, headers = json.loads(message.value()), dict(message.headers())
    assert (message.key(), event["code"], event["severity"]) == (b"gpu-1", 79, "fatal")
    assert (headers["ce_id"], headers["ce_type"]) == (event["id"].encode(), b"kernwatch.gpu.xid")
    eventually(lambda: metric(worker, "kernwatch_open_incidents", condition="gpu.xid", severity="fatal") == 1)
    assert pipeline.statuses()["gpu-1"]["incidents"] == [event]
    assert metric(worker, "kernwatch_nodes", presence="live") == 1
    assert metric(worker, "kernwatch_lines_total") == 2
    assert metric(worker, "kernwatch_last_progress_timestamp_seconds") > 0
    assert get(worker, "/healthz")
    assert worker.stop() == 0
    assert worker.output == ""


def test_heartbeats_write_nothing_and_forgetting_leaves_nothing(pipeline, kafka):
    worker = pipeline.ready()
    pipeline.send(batch("gpu-1", 1000))
    eventually(pipeline.states)
    pipeline.send(*[batch("gpu-1", 1001 + beat, line(1001 + beat, "noise")) for beat in range(20)])
    eventually(lambda: metric(worker, "kernwatch_lines_total") == 20)
    pipeline.send(("gpu-1", encode_batch(Header(v=1, node="gpu-1"), [Forget(wall=BOOTED)])))

    eventually(lambda: metric(worker, "kernwatch_nodes") == 0 and not pipeline.states())
    for topic in (kafka.topics.status, pipeline.node_state):
        assert [bool(message.value()) for message in kafka.read(topic) if message.key() == b"gpu-1"] == [
            True,
            False,
        ]


def test_silent_nodes_are_found_one_by_one_and_together(pipeline, kafka):
    nodes = [f"gpu-{number}" for number in range(12)]

    def beating(nodes, check):
        """Keep these nodes talking until the check holds."""
        return eventually(lambda: pipeline.send(*[batch(node, 1000) for node in nodes]) or check())

    pipeline.send(batch("retired", 1000, goodbye=True), *[batch(node, 1000) for node in nodes])
    worker = pipeline.start(RULES__FLEET__SILENT_AFTER_S=4, RULES__FLEET__SILENT_HOLD_S=3)

    (lone,) = beating(nodes[1:], pipeline.events)
    assert (lone["condition"], lone["node"]) == ("node.silent", "gpu-0")
    assert pipeline.statuses()["gpu-0"]["presence"] == "silent"
    beating(nodes, lambda: pipeline.events(incident=lone["incident"], status="resolved"))
    assert pipeline.statuses()["gpu-0"]["presence"] == "live"

    mass = eventually(lambda: pipeline.events(condition="fleet.silent"))[0]
    eventually(lambda: metric(worker, "kernwatch_nodes", presence="silent") == 12)
    eventually(lambda: metric(worker, "kernwatch_open_incidents", condition="fleet.silent") == 1)
    assert {event["incident"] for event in pipeline.events()} == {lone["incident"], mass["incident"]}

    resolve = FleetRecord(v=1, resolve=Resolve(wall=BOOTED, incidents=[mass["incident"]]))
    kafka.produce(kafka.topics.fleet, "*", encode_row(resolve))
    eventually(lambda: pipeline.statuses()["*"]["incidents"] == [])


def test_a_storm_on_one_node_or_a_fault_on_many_costs_few_writes(pipeline, kafka):
    storm = [
        batch("stormy", at, *[xid(at - 1 + n / 2000, code=95) for n in range(2000)])
        for at in range(1000, 1020)
    ]
    pipeline.send(*storm, *[batch(f"gpu-{number}", 1000, xid(999)) for number in range(300)])
    pipeline.start()

    eventually(lambda: len(pipeline.statuses().get("*", {}).get("covered", ())) == 300)
    eventually(
        lambda: [event["count"] for event in pipeline.events(node="stormy")] == [1, 10, 100, 1000, 10_000]
    )
    assert [event["condition"] for event in pipeline.statuses()["*"]["incidents"]] == ["fleet.xid"]
    assert sum(message.key() == b"*" for message in kafka.read(kafka.topics.status)) < 100
    assert max(len(message.value()) for message in kafka.read(pipeline.node_state)) < 10_000


def test_an_outage_that_begins_as_the_worker_starts_is_waited_for(pipeline):
    worker, stopped = pipeline.start("refused connections"), pipeline.start("refused connections")
    for each in worker, stopped:
        eventually(lambda each=each: each.output.count("refused") >= 3 or each.poll() is not None)
    assert stopped.stop() == 0

    worker.send_signal(signal.SIGUSR1)
    pipeline.send(batch("gpu-1", 1000, xid(999)))
    assert eventually(lambda: pipeline.events(node="gpu-1"))[0]["code"] == 79
    assert "Traceback" not in worker.log + stopped.log


def test_state_from_a_newer_release_stops_the_worker_with_a_sentence(pipeline, kafka):
    kafka.produce(pipeline.node_state, "gpu-1", b'{"v": 99}')
    pipeline.send(batch("gpu-1", 1000, xid(999)))
    worker = pipeline.start()

    assert worker.wait(60) == 2
    assert "has format version 99 and this release reads up to 1; upgrade kernwatch." in worker.log
    assert "Traceback" not in worker.log
    assert pipeline.states() == {"gpu-1": {"v": 99}}
    assert pipeline.events() == []


def test_a_node_with_a_broken_state_starts_afresh(pipeline, kafka):
    kafka.produce(pipeline.node_state, "gpu-1", b"\xff not JSON")
    pipeline.send(batch("gpu-1", 1000, xid(999)))
    worker = pipeline.start()

    eventually(lambda: pipeline.events(node="gpu-1"))
    assert "gpu-1 starts afresh" in worker.log


def test_partition_counts_that_disagree_are_refused(kafka):
    wanted = [NewTopic(kafka.topics.logs, 3, 1), NewTopic(f"{kafka.prefix}.node-state", 2, 1)]
    for answer in kafka.admin.create_topics(wanted).values():
        answer.result()

    result = run("process", env=kafka.env | {"KERNWATCH_KAFKA__PARTITIONS": ""})

    assert result.returncode == 2
    assert f"node-state has 2 partitions, but {kafka.topics.logs} has 3" in result.stderr
    assert len(result.stderr.splitlines()) == 1


def test_a_group_that_cannot_be_joined_ends_the_worker(pipeline, kafka):
    stranger = Connection(kafka.settings()).consumer("worker")
    stranger.subscribe([kafka.topics.events])
    eventually(lambda: stranger.poll(0.1) or stranger.assignment())
    worker = pipeline.start()

    assert worker.wait(60) == 2
    assert "InconsistentGroupProtocol" in worker.log
    stranger.close()


def test_a_blocked_event_loop_ends_the_worker(pipeline):
    pipeline.send(*[batch(f"gpu-{number}", 1000, xid(999)) for number in range(1000)])
    worker = pipeline.start(fault="blocked loop", WORKER__STUCK_AFTER_S=8)

    eventually(lambda: metric(worker, "kernwatch_lag_records") >= 800)  # partitions not yet reached count too
    assert worker.wait(60) == 2
    assert "no progress" in worker.log
