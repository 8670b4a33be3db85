"""A Faust table of raw states, whose recovery ignores late writes by a partition's former owner."""

from collections.abc import Iterable, Iterator
from typing import Any

import faust
from faust.types import EventT

from kernwatch.runtime.kafka.writer import KafkaRecord
from kernwatch.stream_app.worker.faust_internals import FAUST_LOG, recovered_partitions

REVISION = "kernwatch_revision"  # a header: it grows with the offset of the record that changed the state


class StateTable(faust.Table[str, bytes]):
    """Read it through `states`. Assignment would not await its write, so `change` and `apply` replace it."""

    logger = FAUST_LOG

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.states: dict[str, bytes] = {}
        self._partitions: dict[str, int] = {}
        self._revisions: dict[str, int] = {}

    def change(self, key: str, state: bytes | None, cause: KafkaRecord) -> KafkaRecord:
        """The changelog record that stores `state`. Apply it once it is acknowledged."""
        revision = b"%d" % (max(self._revisions.get(key, 0), cause.offset) + 1)
        topic = self.changelog_topic.get_topic_name()
        return KafkaRecord(
            topic, key.encode(), state, [(REVISION, revision)] if state else (), cause.partition
        )

    def apply(self, change: KafkaRecord) -> str:
        """Returns the key. A change with no revision always applies, so an operator can restore a state."""
        key = (change.key or b"").decode(errors="replace")
        header = dict(change.headers).get(REVISION) or b""
        revision = int(header) if header.isdigit() else 0
        if change.value is None:
            self.discard(key)
        elif not 0 < revision < self._revisions.get(key, 0):
            self.states[key] = change.value
            self._partitions[key] = change.partition
            self._revisions[key] = revision
        return key

    def apply_changelog_batch(self, batch: Iterable[EventT[Any]]) -> None:
        """The consumer has applied these already, with all that came between them."""

    def drop_revoked(self) -> None:
        """Drop the states of partitions that moved away. Keep the rest: Faust will not read them again."""
        partitions = recovered_partitions(self)
        for key in [key for key, partition in self._partitions.items() if partition not in partitions]:
            self.discard(key)

    def last_revision(self, partition: int) -> int:
        return max(
            (self._revisions[key] for key, at in self._partitions.items() if at == partition), default=0
        )

    def entries(self) -> Iterator[tuple[str, int, bytes]]:
        """Each key, its partition and its state."""
        return ((key, partition, self.states[key]) for key, partition in list(self._partitions.items()))

    def discard(self, key: str) -> None:
        for held in (self.states, self._partitions, self._revisions):
            held.pop(key, None)
