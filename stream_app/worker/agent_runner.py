"""Runs an agent against its table, and makes its output durable in a crash-safe order."""

import logging
from collections.abc import Sequence
from functools import partial

from faust.types import Message

from kernwatch.model.errors import BadRecord
from kernwatch.model.topics import Topics
from kernwatch.runtime.kafka.writer import KafkaRecord, Writer
from kernwatch.runtime.metrics import LAST_PROGRESS
from kernwatch.stream_app.guard import guarded
from kernwatch.stream_app.worker.agent import Agent, AgentOutput, States, dead_letter, status_record
from kernwatch.stream_app.worker.consumer import SafeConsumer
from kernwatch.stream_app.worker.continuity import Continuity
from kernwatch.stream_app.worker.losses import lost_topic_records
from kernwatch.stream_app.worker.table import StateTable
from kernwatch.stream_app.worker.ticks import TICK

log = logging.getLogger(__name__)

REWRITE = "kernwatch_rewrite"  # a header: store and publish the named key again

Writes = list[tuple[KafkaRecord, int]]  # each with the partition whose record called for it


class PartitionsLost(Exception):
    """The group went on without this worker, and another will do the work in hand."""


class AgentRunner:
    def __init__(
        self,
        agent: Agent,
        table: StateTable,
        consumer: SafeConsumer,
        writer: Writer,
        continuity: Continuity,
        topics: Topics,
    ) -> None:
        self._agent = agent
        self._table = table
        self._consumer = consumer
        self._writer = writer
        self._continuity = continuity
        self._topics = topics

    async def process_round(self, message: Message) -> None:
        """A round's records are processed together, so that they share their waits for Kafka."""
        async with self._consumer.busy:
            try:
                if records := self._consumer.round_of(message):
                    for first in {each.partition: each for each in reversed(records)}.values():
                        await self._resume_at(first)
                    await self._process(records)
            except PartitionsLost:
                log.warning("This worker was away for too long, and rejoins its group.")
        LAST_PROGRESS.labels(self._agent.name).set_to_current_time()

    async def _process(self, records: Sequence[KafkaRecord]) -> None:
        """Any failure ends the process. The records are then repeated, with the same events or none."""
        # 1. Step through the records, storing nothing.
        outputs, changes = self._step(records)
        # 2. Publish events and status. If the state came first, a replay would publish nothing.
        await self._write(outputs)
        # 3. Store the states. If the offsets came first, a crash would lose the changes.
        await self._write(changes)
        self._apply(changes)
        # 4. Let the offsets move.
        self._consumer.finish(records)
        self._continuity.finished(records)

    async def _resume_at(self, first: KafkaRecord) -> None:
        """Make up for whatever happened to the topics before this record. It is safe to repeat."""
        stepped = partial(self._table.last_revision, first.partition)
        if not (interruption := await self._continuity.before(first, self._agent.state_topic, stepped)):
            return
        output = self._agent.restore(interruption, States(self._table.states))
        output.records += lost_topic_records(self._topics, interruption.remade, first.wall)
        changes = [(self._table.change(*each, first), first.partition) for each in output.states.items()]
        await self._write([(record, first.partition) for record in output.records])
        await self._write(changes)
        self._apply(changes)
        if not await self._consumer.commit_start(first):
            raise PartitionsLost

    def on_recovered(self) -> None:
        """Show the agent the recovered states. Raises NewerFormat before any record is touched."""
        owned = self._consumer.partitions(self._agent.topic)
        self._table.drop_revoked()
        self._agent.reset()
        self._continuity.reset()
        for key, partition, state in self._table.entries():
            try:
                self._agent.on_stored(key, partition, state)
            except BadRecord as error:
                log.error("%s starts afresh, since %s.", key, error)
                self._table.discard(key)
        log.info("Reading %s of %s.", f"partitions {sorted(owned)}" if owned else "none", self._agent.topic)

    def _step(self, records: Sequence[KafkaRecord]) -> tuple[Writes, Writes]:
        states = States(self._table.states)
        outputs: Writes = []
        changes: dict[str, KafkaRecord] = {}

        def gather(output: AgentOutput, cause: KafkaRecord) -> None:
            for record in output.records:
                outputs.append((record, cause.partition))
            for key, state in output.states.items():
                states.changed[key] = state
                changes[key] = self._table.change(key, state, cause)

        for record in records:
            gather(self._output_or_dead_letter(record, states), record)
        gather(self._agent.end_round(), records[-1])
        return outputs, [(change, change.partition) for change in changes.values()]

    def _output_or_dead_letter(self, record: KafkaRecord, states: States) -> AgentOutput:
        try:
            return guarded(self._output, record, states)
        except BadRecord as error:
            log.debug("Setting a record of %s aside: %s", record.topic, error)
            return AgentOutput([dead_letter(self._topics, record, str(error))])

    def _output(self, record: KafkaRecord, states: States) -> AgentOutput:
        if record.headers and (key := dict(record.headers).get(REWRITE)):
            return self._rewrite(key.decode(), states)
        return self._agent.handle(record, states)

    def _apply(self, changes: Writes) -> None:
        for change, partition in changes:
            self._agent.on_stored(self._table.apply(change), partition, change.value)

    async def _write(self, writes: Writes) -> None:
        """Write only as the partitions' owner.

        No check can stop a write that was already on its way when the worker stalled. Such a write may
        overwrite a newer state or status, so the present owner is asked to write its own again.
        """
        if not writes:
            return
        if not await self._consumer.still_owns():
            raise PartitionsLost
        await self._writer.write([record for record, _ in writes])
        if not await self._consumer.still_owns():
            await self._ask_for_rewrites(writes)
            raise PartitionsLost

    async def _ask_for_rewrites(self, late: Writes) -> None:
        compacted = (self._topics.status, self._agent.state_topic)
        requests = [
            KafkaRecord(self._agent.topic, None, TICK, [(REWRITE, record.key)], partition)
            for record, partition in late
            if record.key and record.topic in compacted
        ]
        await self._writer.write(requests)

    def _rewrite(self, key: str, states: States) -> AgentOutput:
        state = states.get(key)
        status = self._agent.status(state) if state else None
        return AgentOutput([status_record(self._topics, key, status)], {key: state})
