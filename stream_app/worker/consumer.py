"""Faust's consumer, changed so that it loses no record.

Faust's own fetches records while a rebalance is ending and then throws them away, and it commits past a
record whose agent failed. This one differs in four ways:

- It works in rounds: one fetch, and the processing of all that it returned. A rebalance cancels the round.
  While tables recover, a round fetches only changelogs, and afterwards only source topics. So only a
  rebalance drops fetched records, and aiokafka then starts again from the committed offsets.
- Faust costs more for each record than the engine does. So it is given only a round's last record of each
  topic, and the agent gets the others from `round_of`.
- An offset moves only through `finish`.
- The agent checks `still_owns` before and after each write.
"""

import asyncio
import logging
import time
from collections.abc import Sequence
from typing import Any, cast

from aiokafka import TopicPartition
from aiokafka.errors import KafkaError
from faust.types import TP, Message

from kernwatch.runtime.kafka.writer import KafkaRecord
from kernwatch.stream_app.worker.faust_internals import ExposedConsumer
from kernwatch.stream_app.worker.table import StateTable

log = logging.getLogger(__name__)

# These bound memory, since a round ends before the next is fetched, and how long a storm holds others up.
ROUND_RECORDS = 200
FETCH_BYTES = 1 << 20  # of each partition, compressed
# A round costs as much as a hundred heartbeats. So the broker holds each fetch back for this long, to let
# records gather, unless there is a backlog of this size.
PACE_S = 0.06
BACKLOG_BYTES = 1 << 18
COMMIT_LIMIT_S = 3


class SafeConsumer(ExposedConsumer):
    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.busy = asyncio.Lock()  # held while an agent works
        self.progressed = time.monotonic()
        self.stamp = ""  # committed with every offset: see continuity.py
        self._generation: int | None = None  # the group's, while this worker has an assignment
        self._lease_ends = 0.0
        self._round: asyncio.Future[None] | None = None
        # By topic: the message that Faust was given, and all of the round's records.
        self._unfinished: dict[str, tuple[Message, list[KafkaRecord]]] = {}
        self._round_done = asyncio.Event()
        self._finished: dict[TP, int] = {}
        self._committed: dict[TP, int] = {}

    @property
    def working(self) -> bool:
        """It is a member of the group, and its tables are recovered."""
        return self._generation is not None and not self.app.rebalancing

    def partitions(self, topic: str) -> set[int]:
        return {tp.partition for tp in self.assignment() if tp.topic == topic}

    def lag(self, topic: str) -> int:
        positions = self.positions(topic) if self.working else []
        unread = (end - self._finished.get(tp, position) for tp, position, end in positions)
        return sum(count for count in unread if count > 0)

    def round_of(self, message: Message) -> list[KafkaRecord]:
        """All of this round's records of the message's topic, or none if a rebalance has begun since."""
        last, records = self._unfinished.get(message.topic, (None, []))
        return records if last is message and message.generation_id == self._generation else []

    async def still_owns(self) -> bool:
        """Whether its partitions have been its own ever since they were assigned.

        The group keeps a member for a session timeout after a heartbeat, so we trust one for half of that.
        """
        while self._generation is not None and (asked := time.monotonic()) >= self._lease_ends:
            answered, generation = await self.heartbeat()
            if generation != self._generation:
                self._generation = None
                self._finished.clear()
            elif answered:
                self._lease_ends = asked + self.app.conf.broker_session_timeout / 2
            else:
                await asyncio.sleep(0.2)
        return self._generation is not None

    def finish(self, records: Sequence[KafkaRecord]) -> None:
        """Let the offsets move past one topic's records of this round."""
        topic, ends = records[0].topic, {record.partition: record.offset + 1 for record in records}
        self._finished |= {TP(topic, partition): end for partition, end in ends.items()}
        self.progressed = time.monotonic()
        del self._unfinished[topic]
        if not self._unfinished:
            self._round_done.set()

    async def commit_start(self, first: KafkaRecord) -> bool:
        """Commit the stamp, with this record's own offset. False if the partitions were lost instead."""
        while await self.still_owns():
            if await self._commit_stamped({TP(first.topic, first.partition): first.offset}):
                return True
            await asyncio.sleep(0.2)
        return False

    async def leave(self) -> None:
        """Finish the records in hand, commit, and tell the group so that another takes over at once."""
        await self._finish_and_commit()
        if self.client:
            await self.in_client_thread(self.client.stop())

    # What Faust calls.

    async def on_partitions_revoked(self, revoked: set[TP]) -> None:
        await self._finish_and_commit()
        await super().on_partitions_revoked(revoked)

    async def on_partitions_assigned(self, assigned: set[TP], generation_id: int = 0) -> None:
        # An earlier recovery may have ended in the middle of this rebalance, and opened the flow.
        self.app.rebalancing = True
        self.stop_flow()
        self._generation, self._lease_ends = generation_id, 0.0
        self.hold_fetches(PACE_S, BACKLOG_BYTES)
        await super().on_partitions_assigned(assigned, generation_id)

    def stop_flow(self) -> None:
        super().stop_flow()
        if self._round:
            self._round.cancel()

    async def perform_seek(self) -> None:
        """No source has been read since the assignment, so there is nothing to rewind."""

    async def commit(self, *_: Any, **__: Any) -> bool:
        offsets = dict(self._finished)
        if not offsets or offsets == self._committed or not await self._commit_stamped(offsets):
            return False
        self._committed = offsets
        return True

    async def _commit_stamped(self, offsets: dict[TP, int]) -> bool:
        metadata = f"{self.stamp}\0"  # confluent-kafka reads it back as a C string, past its end otherwise
        request = self.client.commit({TopicPartition(*tp): (at, metadata) for tp, at in offsets.items()})
        try:
            await self.in_client_thread(asyncio.wait_for(request, COMMIT_LIMIT_S))
        except (KafkaError, TimeoutError) as error:
            log.debug("A commit failed, which costs a replay at worst: %r", error)
            return False
        return True

    async def fetch_loop(self, fetcher: Any) -> None:
        while not fetcher.should_stop:
            self._round = asyncio.ensure_future(self._run_round())
            await asyncio.wait([self._round])
            if not self._round.cancelled():
                self._round.result()

    # Fetching.

    async def _run_round(self) -> None:
        changelogs = self.changelog_partitions()
        if not self.flow_active or self._generation is None:
            await asyncio.sleep(PACE_S)
        elif self.working:
            await self._read_sources(self.assignment() - changelogs)
        else:
            await self._read_changelogs(changelogs & self.unpaused_partitions())

    async def _read_changelogs(self, changelogs: set[TP]) -> None:
        # A short wait, since the sources cannot start until this fetch has ended.
        for last, records in await self._fetch(changelogs, wait_ms=50):
            table = cast(StateTable, self.app.tables[last.topic])
            for record in records:
                table.apply(record)
            await self.callback(last)
            self.progressed = time.monotonic()

    async def _read_sources(self, sources: set[TP]) -> None:
        if not sources and await self.still_owns():  # a standby worker is healthy while the group answers
            self.progressed = time.monotonic()
        if not (fetched := await self._fetch(sources, wait_ms=1000)):
            return
        self._unfinished = {}
        for last, records in fetched:
            self._unfinished[last.topic] = last, self._unfinished.get(last.topic, (last, []))[1] + records
        self._round_done.clear()
        for last, _ in list(self._unfinished.values()):
            await self.callback(last)
        await self._round_done.wait()

    async def _fetch(self, partitions: set[TP], wait_ms: int) -> list[tuple[Message, list[KafkaRecord]]]:
        """For each partition: its last record as a Faust message, and all of its records."""
        if not partitions:  # to aiokafka, none means all
            await asyncio.sleep(PACE_S)
            return []
        wanted = [TopicPartition(*tp) for tp in partitions]
        fetch = self.client.getmany(*wanted, timeout_ms=wait_ms, max_records=ROUND_RECORDS)
        fetched = await self.in_client_thread(fetch)
        return [
            (self.as_faust_message(TP(*tp), read[-1]), list(map(_record, read)))
            for tp, read in fetched.items()
        ]

    async def _finish_and_commit(self) -> None:
        self.stop_flow()
        async with self.busy:
            self._generation = None
        await self.commit()
        self._finished, self._committed = {}, {}


def _record(read: Any) -> KafkaRecord:
    wall = max(read.timestamp or 0, 0) * 1000
    return KafkaRecord(read.topic, read.key, read.value, read.headers, read.partition, wall, read.offset)
