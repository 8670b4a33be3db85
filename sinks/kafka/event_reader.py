"""Reads the events topic for one sink, and commits its offsets.

Each sink has a consumer group, which serves only to elect a leader among the `deliver` processes. The one
that Kafka gives partition 0 leads, and reads every partition, because a fleet incident and its members lie
in different ones and must be weighed together. The others stand by.

Offsets are committed with the topic's id. They mean nothing in a topic that was deleted and made again.
"""

import errno
import itertools
import logging
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition
from confluent_kafka.admin import AdminClient

from kernwatch.model.errors import BadRecord
from kernwatch.model.events import EVENT, Event
from kernwatch.runtime.health import Health
from kernwatch.runtime.kafka.identity import TopicIdentity, identities
from kernwatch.runtime.kafka.reader import REQUEST_S, poll_records, stamped_commits
from kernwatch.runtime.metrics import LAG
from kernwatch.sinks.contracts import BATCH, LeadershipLost, RetryLater
from kernwatch.sinks.retrying import LONGEST_WAIT_S, pause

log = logging.getLogger(__name__)

PartitionOffsets = dict[int, int]

MEMBERSHIP = {
    "session.timeout.ms": 10_000,  # how soon a standby takes over
    "heartbeat.interval.ms": 1000,
    # Kafka drops a member that does not poll, and a sink polls only between its attempts to deliver.
    "max.poll.interval.ms": 2 * LONGEST_WAIT_S * 1000,
}
CHECK_EVERY_S = 5  # whether the topic is still the same one


@contextmanager
def instance_id(group: str) -> Iterator[str]:
    """A `group.instance.id` that a restart on this host reuses, so it need not wait out the old session.

    Two processes on one host need different ids, so each takes the first number that is free. It holds
    the number by binding a socket with that name, which needs no disk and is freed when the process dies.
    """
    with socket.socket(socket.AF_UNIX) as lock:
        for number in itertools.count():
            try:
                lock.bind(f"\0{number}/{group[-100:]}")
            except OSError as error:
                if error.errno != errno.EADDRINUSE:
                    raise
            else:
                break
        yield f"{socket.gethostname()}-{number}"


class KafkaReader:
    def __init__(
        self,
        name: str,
        consumer: Consumer,
        admin: AdminClient,
        topic: str,
        unresolved_at: Callable[[PartitionOffsets], list[Event]] | None,
        set_aside: Callable[[Message, str], None],
        stop: threading.Event,
        health: Health,
    ) -> None:
        """Without `unresolved_at`, a new reader starts at the oldest event."""
        self._name = name
        self._consumer = consumer
        self._topic = topic
        self._unresolved_at = unresolved_at
        self._set_aside = set_aside
        self._stop = stop
        self._health = health
        self._admin = admin
        if not (found := identities(admin, [topic])):
            raise RetryLater(f"topic {topic} cannot be described")
        self._identity = found[topic]
        self._checked = time.monotonic()
        self._partitions = range(self._identity.partitions)
        self._leading = False  # Kafka has given this process partition 0
        self._positioned = False  # and `begin` has since chosen where to read from
        self.behind = True
        self._unfinished: set[int] = set()  # partitions whose end has not been reached since `begin`
        self._buffered: list[Message] = []
        self._read: PartitionOffsets = {}
        self._committed: PartitionOffsets = {}
        # A new sink starts at the present. Note it now, or what comes while it joins its group is missed.
        self._start = None if self._valid_commits() else self._starting_point()
        health.ready = True
        consumer.subscribe([topic], on_assign=self._assigned, on_revoke=self._revoked)

    def begin(self) -> list[Event] | None:
        while not self._leading:
            pause(0, self._stop, self._health)
            self._poll(1, 0.05)
        self._committed = self._valid_commits()
        self._read, unresolved = dict(self._committed), None
        if not self._committed:
            self._read, unresolved = self._start or self._starting_point()
        self._start = None
        self._buffered.clear()
        self._unfinished = set(self._partitions)
        self._consumer.assign(self._as_partitions(self._read))
        self._positioned = True
        return unresolved

    def read(self, timeout_s: float) -> list[Event]:
        if time.monotonic() - self._checked > CHECK_EVERY_S:
            self._check_topic()
        # End-of-partition markers count as polled records. Ask for that many more, so that a short batch
        # always means that the backlog is over.
        room = BATCH + len(self._partitions) - len(self._buffered)
        self._poll(max(1, room), 0 if self._buffered else timeout_s)
        self._check_leadership()
        records, self._buffered = self._buffered[:BATCH], self._buffered[BATCH:]
        self.behind = len(records) == BATCH or bool(self._unfinished)
        events = []
        for record in records:
            try:
                events.append(EVENT.decode(record.value() or b""))
            except BadRecord as error:
                self._set_aside(record, str(error))
            self._read[record.partition() or 0] = (record.offset() or 0) + 1
        return events

    def keep_leadership(self) -> None:
        self._poll(1, 0)
        self._check_leadership()

    def commit(self) -> None:
        if self._read != self._committed:
            # If it fails, the next one covers it; at worst some events are read twice.
            with suppress(KafkaException):
                self._commit(self._read, self._identity)
                self._committed = dict(self._read)

    def _commit(self, offsets: PartitionOffsets, identity: TopicIdentity) -> None:
        stamped = [TopicPartition(self._topic, *each, identity.id) for each in offsets.items()]
        self._consumer.commit(offsets=stamped, asynchronous=False)

    def _check_topic(self) -> None:
        """Raises RetryLater if the topic has changed, so that the sink starts again with a new consumer."""
        now = (identities(self._admin, [self._topic]) or {}).get(self._topic, self._identity)
        self._checked = time.monotonic()
        if now.id != self._identity.id:
            # Kafka dropped our offsets with the topic, and a sink with none would skip to the present.
            self._commit(dict.fromkeys(range(now.partitions), 0), now)
            raise RetryLater(f"topic {self._topic} was deleted and made again, and is read from its start")
        if now != self._identity:
            raise RetryLater(f"topic {self._topic} has gained partitions")

    def _poll(self, most: int, timeout_s: float) -> None:
        for record in poll_records(self._consumer, most, timeout_s):
            if not (error := record.error()):
                self._buffered.append(record)
            elif error.code() == KafkaError._PARTITION_EOF:
                self._unfinished.discard(record.partition() or 0)

    def _check_leadership(self) -> None:
        if not self._positioned:
            raise LeadershipLost
        ends = (
            self._consumer.get_watermark_offsets(at, cached=True)[1] for at in self._as_partitions(self._read)
        )
        LAG.labels(self._name).set(
            sum(max(0, end - at) for end, at in zip(ends, self._read.values(), strict=True))
        )

    def _assigned(self, consumer: Consumer, given: list[TopicPartition]) -> None:
        self._leading = any(each.partition == 0 for each in given)
        consumer.assign([])  # `begin` chooses the offsets
        if not self._leading:
            log.info("Another process serves sink %s; this one stands by.", self._name)

    def _revoked(self, *_: object) -> None:
        self._leading = self._positioned = False

    def _valid_commits(self) -> PartitionOffsets:
        """The committed offsets, or none if the topic no longer holds what follows them."""
        asked = [TopicPartition(self._topic, partition) for partition in self._partitions]
        commits = stamped_commits(self._consumer, asked)
        if all(each.offset < 0 for each in commits):
            return {}
        watermarks = self._watermarks()
        if any(each.metadata and each.metadata != self._identity.id for each in commits):
            log.warning("Topic %s was made again; sink %s reads it from its start.", self._topic, self._name)
            return {partition: low for partition, (low, _) in watermarks.items()}
        offsets = {each.partition: max(each.offset, 0) for each in commits}
        if all(low <= offsets[partition] <= high for partition, (low, high) in watermarks.items()):
            return offsets
        log.warning("Sink %s fell behind the events kept; it starts afresh.", self._name)
        return {}

    def _starting_point(self) -> tuple[PartitionOffsets, list[Event] | None]:
        watermarks = self._watermarks()
        if not self._unresolved_at:
            return {partition: low for partition, (low, _) in watermarks.items()}, None
        ends = {partition: high for partition, (_, high) in watermarks.items()}
        return ends, self._unresolved_at(ends)

    def _watermarks(self) -> dict[int, tuple[int, int]]:
        return {
            partition: self._consumer.get_watermark_offsets(TopicPartition(self._topic, partition), REQUEST_S)
            for partition in self._partitions
        }

    def _as_partitions(self, offsets: PartitionOffsets) -> list[TopicPartition]:
        return [TopicPartition(self._topic, partition, offset) for partition, offset in offsets.items()]
