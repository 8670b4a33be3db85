"""`serve` on real Kafka."""

import resource
from contextlib import suppress

import httpx2
import msgspec
import pytest
from confluent_kafka import KafkaError, Message

from deploy.kafka.launch import free_port
from kernwatch.history import follower
from kernwatch.history.database import reading
from kernwatch.model.batches import VERSION, Header, encode_batch
from kernwatch.model.errors import ConfigError
from kernwatch.model.times import DAY, to_rfc3339
from kernwatch.runtime.clock import wall_now
from tests.history.site import OFF_THE_BUS, event, ports, row
from tests.support.processes import eventually


@pytest.fixture
def serve(kafka, start, tmp_path):
    kafka.create_topics()

    def serve():
        port = free_port()
        service = start("serve", "--state-dir", tmp_path / "served", "--port", port, env=kafka.env)

        def get(path):
            with suppress(httpx2.TransportError):
                return httpx2.get(f"http://127.0.0.1:{port}/{path}", trust_env=False, timeout=60)

        eventually(lambda: (answer := get("readyz")) and answer.is_success)
        return service, lambda path: get(f"api/v1/{path}").json()

    return serve


def publish(kafka, events):
    kafka.produce_all(kafka.topics.events, [(each.node, msgspec.json.encode(each)) for each in events])


def test_it_follows_both_topics_past_garbage_and_rebuilds_a_deleted_file(kafka, serve, site, tmp_path):
    for topic in (kafka.topics.logs, kafka.topics.events):
        kafka.produce_all(topic, [("n1", None), ("n1", b"\xff garbage"), ("n1", b"[" * 100_000)])
    kafka.produce(kafka.topics.logs, "n1", site.batch("n1", 0, ports("ACTIVE")))
    publish(kafka, [event(revision=2, status="verifying"), event(revision=1)])

    def caught_up(api):
        eventually(lambda: api("ports")["total"] and len(api("incidents/a").get("events", ())) == 2)
        return api("incidents"), api("ports")["ports"][0]["changed"]

    service, api = serve()
    first = caught_up(api)
    assert first[0]["incidents"][0]["status"] == "verifying"
    assert service.stop() == 0
    (tmp_path / "served" / "history.sqlite").unlink()
    assert caught_up(serve()[1]) == first


def test_a_full_disk_stops_it_clearly_and_loses_nothing(kafka, serve, tmp_path):
    service, api = serve()
    publish(kafka, [event("first")])
    eventually(lambda: api("incidents")["total"])
    resource.prlimit(service.pid, resource.RLIMIT_FSIZE, (1_000_000, 1_000_000))  # no file may grow past this
    publish(kafka, [event(str(n), node=f"n{n}", evidence=["x" * 2000]) for n in range(1000)])

    assert service.wait(90) == 2
    assert "disk is full" in service.log.splitlines()[-1]
    assert "Traceback" not in service.log
    with reading(tmp_path / "served" / "history.sqlite") as db:
        [(stored, passed)] = db.execute("SELECT (SELECT count(*) FROM events), sum(next) FROM offsets")
    assert stored == passed < 1001

    _, api = serve()
    eventually(lambda: api("incidents")["total"] == 1001)


def test_an_event_from_a_newer_release_stops_it(kafka, start, tmp_path):
    kafka.create_topics()
    kafka.produce(kafka.topics.events, "n1", b'{"schema": 2}')
    service = start("serve", "--state-dir", tmp_path, "--port", free_port(), env=kafka.env)
    assert service.wait(90) == 2
    assert "upgrade kernwatch" in service.log


def test_only_an_error_that_the_client_cannot_mend_stops_it():
    assert follower._error_of(Message(error=KafkaError(KafkaError._TRANSPORT))) == KafkaError._TRANSPORT
    with pytest.raises(ConfigError, match="Topic authorization failed"):
        follower._error_of(Message(error=KafkaError(KafkaError.TOPIC_AUTHORIZATION_FAILED)))


def test_no_node_is_ok_once_the_worker_stops_and_a_fast_clock_changes_nothing(kafka, serve, site, pipeline):
    worker = pipeline.ready(WORKER__BEHIND_AFTER_S=15)
    _, api = serve()
    ahead = site.now + 3650 * DAY
    header = Header(v=VERSION, node="fast", boot="b", through=DAY, wall=ahead)
    kafka.produce(kafka.topics.logs, "fast", encode_batch(header, [row(OFF_THE_BUS, DAY - 1, ahead - 1)]))
    sent = to_rfc3339(wall_now())

    def healthy():
        kafka.produce(
            kafka.topics.logs, "n1", encode_batch(Header(v=VERSION, node="n1", boot="b", wall=wall_now()))
        )
        return api("nodes")["counts"]["ok"]

    eventually(lambda: (api("server")["coverage"]["judged_through"] or "") > sent)
    eventually(lambda: healthy() == 1)
    assert api("why?nodes=fast")["verdict"]["node"] == "fast"  # coverage waits for the events
    assert api("orders")["mutes"] in ([], None)
    worker.kill()
    eventually(lambda: healthy() == 0)
    coverage = api("server")["coverage"]
    assert (coverage["current"], coverage["heard"] > 0) == (False, True)
    assert "has been judged since" in api("why?nodes=n1")["verdict"]["summary"]


def test_an_events_topic_that_is_made_again_is_read_from_its_start(kafka, serve):
    service, api = serve()
    publish(kafka, [event("old")])
    eventually(lambda: api("incidents")["total"])
    service.stop()
    kafka.admin.delete_topics([kafka.topics.events])[kafka.topics.events].result()
    eventually(lambda: kafka.topics.events not in kafka.admin.list_topics(timeout=60).topics)
    kafka.create_topics()
    publish(kafka, [event(name) for name in "abcd"])
    service, api = serve()
    eventually(lambda: api("incidents")["total"] == 5)
    assert "deleted and made again" in service.log
