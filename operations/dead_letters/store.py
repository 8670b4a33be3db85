"""The dead letters of one installation, on Kafka or in the outbox of `watch`."""

import hashlib
from collections.abc import Iterator
from contextlib import contextmanager

from confluent_kafka import Message
from msgspec import Struct

from kernwatch.model import dead_letters
from kernwatch.model.errors import ConfigError, NewerFormat
from kernwatch.model.settings.root import Settings
from kernwatch.model.times import to_rfc3339
from kernwatch.runtime.kafka.connection import Connection, missing_topic
from kernwatch.runtime.kafka.reader import (
    REQUEST_S,
    LatestByKey,
    at_or_after,
    beginnings,
    groupless_consumer,
    key_of,
    read_range,
)
from kernwatch.runtime.stopping import Timeout
from kernwatch.sinks.contracts import Feed, RetryLater, Stopped, View
from kernwatch.sinks.outbox import Outbox
from kernwatch.stream_app.topics import node_state_topic

TIMEOUT_S = 30  # without an answer from Kafka, however long the whole command takes

# A letter is settled once it was resent or dropped. Kafka cannot delete one record, so the ids of settled
# letters are stored like a sink's delivery state, under this name.
MEMORY = "*dead-letters"  # no sink can have this name
SETTLED = b'{"v":1}'


class StoredDeadLetter(Struct, frozen=True, kw_only=True):
    id: str
    time: str | None = None  # the outbox keeps none
    node: str
    topic: str  # where it was read
    sink: str  # the one that rejected it, if any
    reason: str
    value: bytes


class DeadLetterStore:
    def __init__(self, settings: Settings, feed: Feed) -> None:
        self._first_view = feed.snapshot()  # fails clearly if there is no broker
        self._settings = settings
        self.feed = feed
        self._connection = Connection(settings)
        self._timeout = Timeout(TIMEOUT_S)
        self._memory = feed.storage(MEMORY, self._timeout)
        self._expired: set[str] = set()

    def letters(self) -> Iterator[StoredDeadLetter]:
        """Those not yet settled, oldest first."""
        with self._kafka_errors():
            settled = set(self._memory.load())
            unseen = set(settled)
            for letter in self._in_outbox(self.feed) if isinstance(self.feed, Outbox) else self._in_topic():
                unseen.discard(letter.id)
                if letter.id not in settled:
                    yield letter
                self._timeout.renew()
        self._expired = unseen

    def status(self) -> View:
        """Every node's status, kept up to date during a long run."""
        return self.feed.view() or self._first_view

    def node_states(self) -> dict[str, bytes | None]:
        with self._kafka_errors(), groupless_consumer(self._connection, wait_ms=10) as consumer:
            starts = beginnings(consumer, node_state_topic(self._settings.topics))
            return LatestByKey().changes(read_range(consumer, starts, self._timeout))

    def settle(self, letter: StoredDeadLetter) -> None:
        with self._kafka_errors():
            self._memory.put({letter.id: SETTLED})
            self._memory.sync()

    def tidy(self) -> None:
        """Forget the settled letters that `letters` no longer came across."""
        with self._kafka_errors():
            self._memory.put(dict.fromkeys(self._expired))
            self._memory.sync()

    def _in_outbox(self, outbox: Outbox) -> Iterator[StoredDeadLetter]:
        topics = self._settings.topics
        for each in outbox.dead_letters():
            yield StoredDeadLetter(
                id=_id(each.sink.encode() + each.value),
                node=each.node,
                topic=topics.events if each.sink else topics.logs,
                sink=each.sink,
                reason=each.reason,
                value=each.value,
            )

    def _in_topic(self) -> Iterator[StoredDeadLetter]:
        topic = self._settings.topics.dead_letters
        with groupless_consumer(self._connection, wait_ms=10) as consumer:
            starts = beginnings(consumer, topic)
            if not starts:
                raise ConfigError(f"topic {missing_topic(topic)}.")
            # A letter that is sent again may come straight back, so the end is fixed beforehand.
            ends = {at.partition: consumer.get_watermark_offsets(at, REQUEST_S)[1] for at in starts}
            yield from map(_letter, read_range(consumer, starts, self._timeout, at_or_after(ends)))

    @contextmanager
    def _kafka_errors(self) -> Iterator[None]:
        self._timeout.renew()
        try:
            yield
        except (Stopped, RetryLater):
            raise ConfigError(f"{self._connection.problem}.") from None


def _letter(record: Message) -> StoredDeadLetter:
    headers = {
        name.removeprefix("kernwatch_"): value.decode(errors="replace")
        for name, value in dict(record.headers() or ()).items()
        if isinstance(value, bytes)
    }
    if (version := headers.get("v", "")[:9]).isdecimal() and int(version) > dead_letters.VERSION:
        raise NewerFormat("a dead letter", int(version), dead_letters.VERSION)
    _, written_ms = record.timestamp()
    return StoredDeadLetter(
        id=_id(f"{record.partition()} {record.offset()} {written_ms}".encode()),
        time=to_rfc3339(written_ms * 1000),
        node=key_of(record),
        topic=headers.get("topic", ""),
        sink=headers.get("sink", ""),
        reason=headers.get("reason", ""),
        value=record.value() or b"",
    )


def _id(identity: bytes) -> str:
    return hashlib.sha256(identity).hexdigest()[:12]
