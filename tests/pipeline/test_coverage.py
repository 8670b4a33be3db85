"""Coverage on real Kafka: in the metrics of `deliver`, in the ticks, and at a dead man's switch."""

import signal
import time

from confluent_kafka.admin import NewTopic

from deploy.kafka.launch import free_port
from kernwatch.model.coverage import Coverage, NodeCounts
from kernwatch.runtime.clock import wall_now
from kernwatch.runtime.kafka.coverage import report_in
from tests.support.kafka import PARTITIONS
from tests.support.processes import eventually
from tests.support.released import released_kernwatch
from tests.support.worker import batch, metric, xid

QUICK = {"WORKER__BEHIND_AFTER_S": 4}


def from_ticks(kafka):
    coverage = Coverage()
    for record in kafka.read(kafka.topics.logs):
        if report := report_in(record, PARTITIONS):
            coverage = coverage.with_report(report)
    return coverage


def served(service):
    stages = ("expected", "heard", "judged")
    return tuple(metric(service, "kernwatch_coverage_nodes", stage=stage) for stage in stages)


def falls_quiet(switch):
    def quiet():
        pings = len(switch.requests)
        time.sleep(3)
        return len(switch.requests) == pings

    return eventually(quiet)


def pings_again(switch):
    pings = len(switch.requests)
    return eventually(lambda: len(switch.requests) > pings)


def test_nodes_are_judged_and_the_switch_is_fed_only_while_all_works(
    pipeline, kafka, start, receivers, tmp_path
):
    tickets, switch, port = receivers(), receivers(), free_port()
    switch.answer = 200
    (tmp_path / "nodes.csv").write_text("node\nGPU-1.example.com\ngpu-2\nnever-heard\n")
    dead_man = {"KERNWATCH_DEAD_MAN__URL": switch.url, "KERNWATCH_DEAD_MAN__EVERY_S": "1"}
    deliver = start("deliver", "--webhook", tickets.url, "--port", port, env=kafka.env | dead_man)
    deliver.port = port
    eventually(lambda: "No worker has reported" in deliver.log)
    assert switch.requests == []

    worker = pipeline.ready(INVENTORY=tmp_path / "nodes.csv", **QUICK)
    eventually(lambda: "No node's log is being read" in deliver.log)
    assert switch.requests == []
    pipeline.send(
        *(batch(node, 1000) for node in ("gpu-1", "gpu-2", "unlisted")), batch("gone", 9, goodbye=True)
    )
    eventually(lambda: served(deliver) == (4, 3, 3))
    eventually(lambda: from_ticks(kafka).counts(wall_now()) == NodeCounts(4, 3, 3))
    assert pings_again(switch)

    tickets.answer = 503
    pipeline.send(batch("gpu-1", 1001, xid(1001)))
    assert falls_quiet(switch)
    tickets.answer = None
    assert pings_again(switch)

    worker.send_signal(signal.SIGSTOP)
    eventually(lambda: served(deliver) == (4, 3, 0))
    # A partition without nodes may expire later than those that the metric counts.
    eventually(lambda: "Nothing has been judged since" in (from_ticks(kafka).problem(wall_now()) or ""))
    assert falls_quiet(switch)
    assert "s3cret" not in deliver.log


def test_a_worker_that_is_behind_claims_no_more_than_it_has_judged(pipeline, kafka):
    worker = pipeline.ready(fault="slow engine", **QUICK)
    eventually(lambda: from_ticks(kafka).is_current(wall_now()))
    pipeline.send(*(batch("gpu-1", 1000 + beat) for beat in range(3000)))
    sent = wall_now()

    eventually(lambda: not from_ticks(kafka).is_current(wall_now()))
    assert from_ticks(kafka).judged_through < sent
    assert worker.poll() is None


def test_nothing_counts_as_judged_until_the_foreign_topics_are_read(pipeline, kafka):
    topic = f"{kafka.prefix}.syslog"
    pipeline.ready(FOREIGN__TOPICS=f'["{topic}"]')
    eventually(lambda: sum(kafka.ends(kafka.topics.fleet).values()) > 3 * PARTITIONS)
    assert from_ticks(kafka) == Coverage()

    kafka.admin.create_topics([NewTopic(topic, 1, 1)])[topic].result()
    eventually(lambda: from_ticks(kafka).is_current(wall_now()))


def test_a_worker_of_the_first_release_counts_while_it_runs(pipeline, kafka):
    worker = pipeline.ready(program=released_kernwatch())
    eventually(lambda: from_ticks(kafka).is_current(wall_now()))
    worker.stop()

    assert not from_ticks(kafka).is_current(wall_now() + 46_000_000)
