"""Where a fleet's sinks get events and status: the two Kafka topics."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, partial

import msgspec
from confluent_kafka import Message, TopicPartition
from confluent_kafka.admin import AdminClient

from kernwatch.model.dead_letters import dead_letter_headers
from kernwatch.model.errors import BadRecord, ConfigError
from kernwatch.model.events import EVENT, Event
from kernwatch.model.mutes import Mute
from kernwatch.model.settings.root import Settings
from kernwatch.runtime.health import Health
from kernwatch.runtime.kafka.connection import Connection, missing_topic
from kernwatch.runtime.kafka.reader import (
    at_or_after,
    beginnings,
    groupless_consumer,
    key_of,
    open_consumer,
    read_range,
)
from kernwatch.runtime.kafka.writer import KafkaRecord, Writer
from kernwatch.runtime.metrics import DEAD_LETTERS
from kernwatch.runtime.stopping import Timeout
from kernwatch.sinks.contracts import RetryLater, Stopped, View
from kernwatch.sinks.kafka.event_reader import MEMBERSHIP, KafkaReader, PartitionOffsets, instance_id
from kernwatch.sinks.kafka.sink_records import KafkaStorage, read_records
from kernwatch.sinks.kafka.status import StatusTopic
from kernwatch.sinks.status_view import MUTE_KEY

log = logging.getLogger(__name__)

COMMAND_S = 30  # how long a command waits for a broker that has stopped answering
CLOSE_S = 3  # to store the last delivery at shutdown, or a restart would repeat it
TAIL = 1000  # more events than a worker has in flight for one partition


class KafkaFeed:
    sees_fleet = True

    def __init__(self, settings: Settings) -> None:
        self._topics = settings.topics
        self._connection = Connection(settings)
        self._status = StatusTopic(self._connection, self._topics.status)
        self._writers: dict[str, Writer] = {}

    @cached_property
    def _admin(self) -> AdminClient:
        return self._connection.admin()

    @property
    def connected(self) -> bool:
        return self._status.connected

    def view(self, after: View | None = None, timeout_s: float = 0) -> View | None:
        return self._status.view(after, timeout_s)

    def snapshot(self) -> View:
        with self._command() as timeout:
            return self._status.snapshot(timeout)

    @contextmanager
    def reader(
        self, name: str, stop: threading.Event, health: Health, replay: bool = False
    ) -> Iterator[KafkaReader]:
        group, topic = f"sink.{name}", self._topics.events
        self.view()  # starts catching up meanwhile
        with (
            instance_id(self._topics.group(group)) as member,
            open_consumer(self._connection, group, MEMBERSHIP | {"group.instance.id": member}) as consumer,
        ):
            if not self._connection.wait_for(consumer, [topic], stop, health):
                raise Stopped
            unresolved_at = None if replay else partial(self._unresolved_at, stop)
            set_aside = partial(self._set_aside, name, stop)
            yield KafkaReader(name, consumer, self._admin, topic, unresolved_at, set_aside, stop, health)

    def storage(self, name: str, stop: threading.Event) -> KafkaStorage:
        return KafkaStorage(name, self._connection, self._admin, self._topics, self._writer(name), stop)

    def sink_records(self) -> dict[str, dict[str, bytes]]:
        with self._command() as timeout:
            return read_records(self._connection, self._topics, timeout)

    def incident_events(self, start: str) -> list[Event]:
        mark = f'"incident":"{start}'.encode()
        found = self._events(lambda record: mark in (record.value() or b""))
        return [event for event in found if event.incident.startswith(start)]

    def node_events(self, node: str) -> list[Event]:
        return list(self._events(lambda record: key_of(record) == node))

    def reject(self, sink: str, event: Event, reason: str) -> None:
        headers = dead_letter_headers(reason, self._topics.events, sink)
        self._writer(sink).send(
            KafkaRecord(self._topics.dead_letters, event.node.encode(), msgspec.json.encode(event), headers)
        )

    def mute(self, mute: Mute) -> None:
        self._write_status(MUTE_KEY + mute.id, msgspec.json.encode(mute))

    def unmute(self, mute: Mute) -> None:
        self._write_status(MUTE_KEY + mute.id, None)

    def close(self) -> None:
        self._status.close()
        deadline = time.monotonic() + CLOSE_S
        for writer in list(self._writers.values()):
            writer.close(max(0, deadline - time.monotonic()))

    def _unresolved_at(self, stop: threading.Event, ends: PartitionOffsets) -> list[Event]:
        """The unresolved incidents at `ends`. Status may lag behind events, so the last events correct it."""
        listed = {event.incident: event for event in self._status.snapshot(stop).incidents}
        latest = dict(listed)
        for event in self._tail(ends, stop):
            if event.incident not in latest or latest[event.incident].revision < event.revision:
                latest[event.incident] = event
        # Keep a resolved incident that a stale status still lists, so that the sink learns it is over.
        return [event for event in latest.values() if event.status != "resolved" or event.incident in listed]

    def _tail(self, ends: PartitionOffsets, stop: threading.Event) -> Iterator[Event]:
        starts = [TopicPartition(self._topics.events, each, max(0, end - TAIL)) for each, end in ends.items()]
        with groupless_consumer(self._connection, wait_ms=10) as consumer:
            for record in read_range(consumer, starts, stop, at_or_after(ends)):
                with suppress(BadRecord):
                    yield EVENT.decode(record.value() or b"")

    def _events(self, wanted: Callable[[Message], bool]) -> Iterator[Event]:
        """Of all that the events topic keeps."""
        with self._command() as timeout, groupless_consumer(self._connection, wait_ms=10) as consumer:
            if not (starts := beginnings(consumer, self._topics.events)):
                raise ConfigError(
                    f"this login cannot see {self._topics.events}; grant it Read on that topic."
                )
            for record in read_range(consumer, starts, timeout):
                timeout.renew()
                if wanted(record):
                    with suppress(BadRecord):
                        yield EVENT.decode(record.value() or b"")

    def _set_aside(self, name: str, stop: threading.Event, record: Message, reason: str) -> None:
        log.warning("Sink %s: %s. It is now a dead letter.", name, reason)
        headers = dead_letter_headers(reason, self._topics.events)
        self._writer(name).send(
            KafkaRecord(self._topics.dead_letters, key_of(record).encode(), record.value(), headers)
        )
        self._writer(name).sync(stop)
        DEAD_LETTERS.labels("events").inc()

    def _writer(self, name: str) -> Writer:
        """Each sink has its own, so that it waits for no other's records."""
        if name not in self._writers:
            self._writers[name] = Writer(self._connection)
        return self._writers[name]

    def _write_status(self, key: str, value: bytes | None) -> None:
        with self._command() as timeout:
            self._writer("").send(KafkaRecord(self._topics.status, key.encode(), value))
            self._writer("").sync(timeout)

    @contextmanager
    def _command(self) -> Iterator[Timeout]:
        """A command fails where a service would wait."""
        counts = self._connection.partition_counts(self._admin, timeout_s=5)
        if counts is None:
            raise ConfigError(f"{self._connection.problem}.")
        if self._topics.status not in counts:
            raise ConfigError(f"topic {missing_topic(self._topics.status)}.")
        try:
            yield Timeout(COMMAND_S)
        except (Stopped, RetryLater):
            raise ConfigError(f"{self._connection.problem}.") from None
