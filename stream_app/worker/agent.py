"""What an agent is: it turns a record into records to publish and states to store, with no I/O."""

from typing import Protocol

from msgspec import Struct, json

from kernwatch.model import limits
from kernwatch.model.dead_letters import dead_letter_headers
from kernwatch.model.events import FLEET, Event, NodeStatus, cloud_attributes
from kernwatch.model.fleet import FleetRecord
from kernwatch.model.topics import Topics
from kernwatch.runtime.kafka.writer import KafkaRecord
from kernwatch.runtime.metrics import DEAD_LETTERS
from kernwatch.stream_app.worker.continuity import Interruption

KEY_BYTES = 1024


class States(Struct, frozen=True):
    """The stored states by key, with the changes of the present round laid over them."""

    stored: dict[str, bytes]
    changed: dict[str, bytes | None] = {}  # None for a node that was forgotten in this round

    def get(self, key: str) -> bytes | None:
        return self.changed[key] if key in self.changed else self.stored.get(key)


class AgentOutput(Struct):
    records: list[KafkaRecord] = []
    states: dict[str, bytes | None] = {}  # only those that changed; None forgets


class Agent(Protocol):
    """Handles the records of `topic`, with states that are kept in `state_topic`."""

    name: str  # in metrics
    topic: str
    state_topic: str

    def handle(self, record: KafkaRecord, states: States) -> AgentOutput:
        """Raises BadRecord or NewerFormat if nothing in the record can be used."""

    def end_round(self) -> AgentOutput:
        """The output that `handle` deferred to the end of the round."""

    def restore(self, interruption: Interruption, states: States) -> AgentOutput:
        """Put back what a deleted topic held of one partition, and report records that were never read."""

    def status(self, state: bytes) -> NodeStatus:
        """Raises BadRecord or NewerFormat if the state cannot be read."""

    def on_stored(self, key: str, partition: int, state: bytes | None) -> None:
        """This state is now durable: it was written, or recovered."""

    def reset(self) -> None:
        """Partitions have moved; `on_stored` will now be called for every state that this worker owns."""


def event_record(topics: Topics, event: Event) -> KafkaRecord:
    headers = [(f"ce_{name}", value.encode()) for name, value in cloud_attributes(event).items()]
    headers.append(("content-type", b"application/json"))
    return KafkaRecord(topics.events, event.node.encode(), json.encode(event), headers)


def status_record(topics: Topics, node: str, status: NodeStatus | None) -> KafkaRecord:
    return KafkaRecord(topics.status, node.encode(), json.encode(status) if status else None)


def fleet_record(topics: Topics, record: FleetRecord) -> KafkaRecord:
    return KafkaRecord(topics.fleet, FLEET.encode(), json.encode(record))


def dead_letter(topics: Topics, record: KafkaRecord, reason: str) -> KafkaRecord:
    """Cut to what any topic takes, since a dead letter that Kafka refuses would stop the worker."""
    DEAD_LETTERS.labels("worker").inc()
    key, value = record.key, record.value
    if value and len(value) > limits.RECORD_BYTES:
        value = value[: limits.RECORD_BYTES]
        reason += f"; only its first {limits.RECORD_BYTES} bytes are kept here"
    return KafkaRecord(
        topics.dead_letters, key and key[:KEY_BYTES], value, dead_letter_headers(reason, record.topic)
    )
