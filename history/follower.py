"""Following the events and logs topics into the history.

The offsets live in the history and not with the broker. So a new file starts from the beginning of the
topics, and two servers each read everything.
"""

import logging
import threading
import time
from collections.abc import Sequence
from contextlib import closing

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Message, TopicPartition

from kernwatch.history.store import History, Received
from kernwatch.model.coverage import PartitionReport
from kernwatch.model.errors import BadRecord, ConfigError
from kernwatch.model.events import EVENT
from kernwatch.model.mutes import Mute
from kernwatch.model.settings.root import Settings
from kernwatch.parsers.batches import BatchReader
from kernwatch.runtime import metrics
from kernwatch.runtime.clock import wall_now
from kernwatch.runtime.health import Health
from kernwatch.runtime.kafka.connection import Connection
from kernwatch.runtime.kafka.coverage import export_coverage, report_in
from kernwatch.runtime.kafka.identity import topic_ids
from kernwatch.sinks.kafka.status import StatusTopic
from kernwatch.stream_app.guard import guarded

log = logging.getLogger(__name__)

RECORDS_PER_TRANSACTION = 2000
GATHER_S = 0.25
METADATA_EVERY_S = 10  # for new partitions and topics, and for whether the broker still answers
MUTES_WAIT_S = 2
FATAL_ERRORS = (KafkaError._FATAL, KafkaError.TOPIC_AUTHORIZATION_FAILED)  # the client retries others
OPTIONS = {"queued.max.messages.kbytes": 16384, "enable.partition.eof": True}


class Follower:
    def __init__(self, settings: Settings, history: History) -> None:
        self._history = history
        self._topics = settings.topics
        self._reader = BatchReader(settings.rules.patterns)
        self._connection = Connection(settings)
        self._status = StatusTopic(self._connection, self._topics.status)
        self._counts: dict[str, int] = {}
        self._events_read: dict[int, int] = {}  # the next offset, by partition
        self._reports: dict[int, PartitionReport] = {}  # read, but not yet stored
        self._held: tuple[list[PartitionReport], dict[int, int]] | None = None  # until events reach these
        self._coverage = history.note_reports([])

    def run(self, stop: threading.Event, health: Health) -> None:
        connection, topics = self._connection, [self._topics.events, self._topics.logs]
        export_coverage(lambda: self._coverage)
        admin = connection.admin()
        with closing(connection.consumer("history", OPTIONS)) as consumer, closing(self._status):
            while connection.wait_for(admin, topics, stop, health):
                self._forget_remade(consumer, topic_ids(admin, topics) or {})
                self._assign_new_partitions(consumer, topics)
                health.ready = True
                next_metadata = time.monotonic() + METADATA_EVERY_S
                while time.monotonic() < next_metadata and not stop.is_set():
                    self.store(consumer.consume(RECORDS_PER_TRANSACTION, GATHER_S))
                    self._store_reports(consumer)
                    health.beat()
                metrics.LAG.labels("history").set(_lag(consumer))
                health.ready = not stop.is_set() and connection.partition_counts(admin) is not None

    def mutes(self) -> Sequence[Mute] | None:
        """From the status topic, if `serve` may read it. Reading starts at the first call."""
        if self._topics.status not in self._counts:
            return None
        try:
            view = self._status.view(None, MUTES_WAIT_S)
        except ConfigError:
            return None
        return view.mutes if view else None

    def store(self, records: Sequence[Message]) -> None:
        arrivals, offsets, now = [], {}, wall_now()
        for record in records:
            topic, partition, offset = record.topic() or "", record.partition() or 0, record.offset() or 0
            error = _error_of(record)
            if topic == self._topics.events and error in (None, KafkaError._PARTITION_EOF):
                self._events_read[partition] = offset + (error is None)
            if error is None:
                offsets[topic, partition] = offset + 1
                if arrival := self._read(record, now):
                    arrivals.append(arrival)
        if offsets:
            self._history.store(arrivals, offsets)
            metrics.LAST_PROGRESS.labels("history").set_to_current_time()

    def _read(self, record: Message, now: int) -> Received | None:
        value, stamp_ms = record.value() or b"", record.timestamp()[1]
        arrived = min(stamp_ms * 1000, now) if stamp_ms > 0 else now
        try:
            if record.topic() == self._topics.events:
                return Received(EVENT.decode(value), time=arrived)
            if report := report_in(record, self._counts.get(self._topics.logs, 1)):
                self._reports[report.partition] = report
                return None
            return Received(guarded(self._reader.read, value), value, arrived)
        except BadRecord as error:  # reporting these is the worker's and the sinks' job
            log.debug(
                "The history skips %s[%s] at %s: %s.",
                record.topic(),
                record.partition(),
                record.offset(),
                error,
            )
            return None

    def _store_reports(self, consumer: Consumer) -> None:
        """A report says that events have been sent. It proves something here once they are stored."""
        if self._held is None and self._reports:
            events = [each for each in consumer.assignment() if each.topic == self._topics.events]
            ends = {each.partition: consumer.get_watermark_offsets(each, cached=True)[1] for each in events}
            if ends and min(ends.values()) >= 0:
                self._held, self._reports = (list(self._reports.values()), ends), {}
        if self._held and all(
            self._events_read.get(number, 0) >= end for number, end in self._held[1].items()
        ):
            self._coverage, self._held = self._history.note_reports(self._held[0]), None

    def _forget_remade(self, consumer: Consumer, ids: dict[str, str]) -> None:
        for topic in self._history.note_topics(ids):
            log.warning(
                "Topic %s was deleted and made again. The history lacks what it had not read of it.", topic
            )
            consumer.incremental_unassign([each for each in consumer.assignment() if each.topic == topic])
            self._held = None
            if topic == self._topics.events:
                self._events_read.clear()

    def _assign_new_partitions(self, consumer: Consumer, topics: list[str]) -> None:
        self._counts = dict(self._connection.partition_counts(consumer) or self._counts)
        wanted = {(topic, partition) for topic in topics for partition in range(self._counts.get(topic, 0))}
        new = wanted - {(assigned.topic, assigned.partition) for assigned in consumer.assignment()}
        offsets = self._history.offsets()
        consumer.incremental_assign([TopicPartition(*key, offsets.get(key, OFFSET_BEGINNING)) for key in new])


def _error_of(record: Message) -> int | None:
    error = record.error()
    if error and error.code() in FATAL_ERRORS:
        raise ConfigError(f"the history cannot read Kafka: {error.str()}; check its access to the topics.")
    return error.code() if error is not None else None


def _lag(consumer: Consumer) -> int:
    positions = [position for position in consumer.position(consumer.assignment()) if position.offset >= 0]
    ends = [consumer.get_watermark_offsets(position, cached=True)[1] for position in positions]
    return sum(max(0, end - position.offset) for end, position in zip(ends, positions, strict=True))
