from contextlib import closing

import pytest
from confluent_kafka import TopicPartition

from deploy.kafka.launch import free_port
from kernwatch.model.errors import ConfigError
from kernwatch.model.settings.load import settings_from
from kernwatch.runtime.kafka.connection import Connection
from tests.support.processes import eventually


@pytest.mark.parametrize("key", ["ca_file", "cert_file"])
@pytest.mark.parametrize("exists", [False, True])
def test_a_tls_file_that_is_missing_or_no_certificate_is_a_wrong_setting(tmp_path, key, exists):
    if exists:
        (tmp_path / "tls.pem").write_text("not a certificate")
    kafka = {key: str(tmp_path / "tls.pem"), "username": "u", "password": "hunter2"}
    connection = Connection(settings_from({"brokers": f"127.0.0.1:{free_port()}", "kafka": kafka}))
    for make in (connection.admin, connection.producer, lambda: connection.consumer("reader")):
        with pytest.raises(ConfigError, match=r"under \[kafka\]") as refusal:
            make()
        assert "hunter2" not in str(refusal.value)


def test_a_question_that_times_out_costs_a_consumer_no_record(kafka):
    kafka.create_topics()
    kafka.produce_all(kafka.topics.events, [("k", str(n)) for n in range(3)], partition=0)
    connection = Connection(kafka.settings())
    with closing(connection.consumer("reader")) as consumer:
        consumer.assign([TopicPartition(kafka.topics.events, 0, 0)])
        assert consumer.poll(60).value() == b"0"  # the others were fetched with it
        eventually(lambda: connection.partition_counts(consumer, timeout_s=0) is None)
        assert consumer.poll(60).value() == b"1"
