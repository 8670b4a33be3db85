import resource

from kernwatch.model import limits
from tests.support.processes import eventually
from tests.support.worker import batch, metric, xid

MEMORY_CAP = 512 << 20


def reasons(kafka, topic):
    letters = [(dict(message.headers()), message) for message in kafka.read(kafka.topics.dead_letters)]
    return [
        (headers["kernwatch_reason"].decode(), message.value())
        for headers, message in letters
        if headers["kernwatch_topic"].decode() == topic
    ]


def test_bad_records_are_set_aside_under_a_memory_cap_and_stop_nothing(pipeline, kafka):
    node, header = batch("gpu-1", 1000)
    bad = [
        ("empty", None),
        ("empty", b""),
        ("malformed", b"\x00\xff garbage"),
        ("no format version", b"{}"),
        ("nest", b"[" * 400_000 + b"]" * 400_000),
        ("row 2", header + b'{"kind":"gap","x":' + b"[" * 800_000 + b"\n"),
        ("row 4: JSON is malformed", header + b"x\n" * 400_000),
        ("upgrade kernwatch", b'{"v":2,"node":"gpu-1"}\n'),
        ("only its first 900000 bytes", header + b"y" * 990_000),
    ]
    worker = pipeline.ready()
    resource.prlimit(worker.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))

    pipeline.send(*[(node, value) for _, value in bad], batch(node, 1000, xid(999)))
    kafka.produce(kafka.topics.fleet, None, b'{"v":1}')

    eventually(lambda: pipeline.events(code=79) and len(reasons(kafka, kafka.topics.logs)) >= len(bad))
    for (said, value), (reason, kept) in zip(bad, reasons(kafka, kafka.topics.logs), strict=True):
        assert said in reason
        assert kept == (value and value[: limits.RECORD_BYTES])
    assert eventually(lambda: reasons(kafka, kafka.topics.fleet))[0][1] == b'{"v":1}'
    assert metric(worker, "kernwatch_dead_letters_total") == len(bad) + 1


def test_a_bad_row_a_wrong_place_or_an_engine_fault_costs_only_itself(pipeline, kafka):
    node, value = batch("gpu-1", 1000, xid(999))
    for partition in range(4):
        kafka.produce(kafka.topics.logs, node, value, partition=partition)
    pipeline.send((None, value), ("other", value), batch("cursed", 1000, xid(999)))
    pipeline.send(("gpu-2", batch("gpu-2", 1000, xid(999))[1] + b"not a row\n"))
    worker = pipeline.start(fault="broken engine")

    eventually(lambda: len(reasons(kafka, kafka.topics.logs)) == 7 and len(pipeline.states()) == 2)

    said = " ".join(reason for reason, _ in reasons(kafka, kafka.topics.logs))
    expected = {"murmur2": 3, "key must be its node": 2, "ZeroDivisionError": 1, "good rows were used": 1}
    assert {words: said.count(words) for words in expected} == expected
    assert sorted(message.key() for message in kafka.read(kafka.topics.events)) == [b"gpu-1", b"gpu-2"]
    assert worker.stop() == 0
