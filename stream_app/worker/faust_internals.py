"""Every private or undocumented member of Faust and aiokafka that the worker uses.

Both libraries are pinned exactly because of this file. After an upgrade,
tests/stream_app/worker/test_faust_internals.py names any member that has gone.
"""

import asyncio
import logging
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

import faust
import tenacity
from aiokafka.errors import KafkaConnectionError
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread, Consumer
from faust.types import TP, Message

T = TypeVar("T")

FAUST_LOG = logging.getLogger("faust")  # for subclasses, or Faust's messages would be logged as kernwatch's


class DisklessApp(faust.App):
    logger = FAUST_LOG

    def _create_directories(self) -> None:
        """Tables are in memory, so the worker needs no folder to write in."""


class _PatientThread(AIOKafkaConsumerThread):
    logger = FAUST_LOG

    async def on_start(self) -> None:
        """Faust tries its first connection only once. The watchdog ends a wait if Kafka does answer."""
        self._consumer = self._create_consumer(loop=self.thread_loop)
        self.time_started = time.monotonic()
        retry = tenacity.retry_if_exception_type(KafkaConnectionError)
        await tenacity.AsyncRetrying(retry=retry, wait=tenacity.wait_fixed(0.5))(self._consumer.start)


class ExposedConsumer(Consumer):
    """Faust's consumer, with public names for what `SafeConsumer` needs from inside it."""

    logger = FAUST_LOG

    def _new_consumer_thread(self) -> AIOKafkaConsumerThread:
        return _PatientThread(self, loop=self.loop, beacon=self.beacon)

    async def fetch_loop(self, fetcher: Any) -> None:
        """Replaces Faust's own loop, which fetches records and passes them to the agents."""
        raise NotImplementedError

    async def _drain_messages(self, fetcher: Any) -> None:
        await self.fetch_loop(fetcher)

    @property
    def client(self) -> Any:
        """The aiokafka consumer, or None before it starts. Await its calls through `in_client_thread`."""
        return self._thread._consumer

    async def in_client_thread(self, call: Coroutine[Any, Any, T]) -> T:
        """Unlike Faust's `call_thread`, this passes a cancellation on."""
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(call, self._thread.thread_loop))

    @property
    def group_failure(self) -> BaseException | None:
        """The error that ended its group membership. Faust never checks, and would sit idle for ever."""
        coordinator = self.client and self.client._coordinator
        if coordinator is None:
            return None
        task = coordinator._coordination_task
        error: BaseException | None = task.exception() if task.done() else coordinator._pending_exception
        return error

    async def heartbeat(self) -> tuple[bool, int]:
        """Send a heartbeat now. Returns whether the group answered, and the generation that we are in."""
        coordinator = self.client._coordinator
        await self.in_client_thread(coordinator.ensure_coordinator_known())
        answered = await self.in_client_thread(coordinator._do_heartbeat())
        return answered, coordinator.generation

    def hold_fetches(self, for_s: float, until_bytes: int) -> None:
        """Faust has no settings for Kafka's fetch.max.wait.ms and fetch.min.bytes."""
        fetcher = self.client._fetcher
        fetcher._fetch_max_wait_ms, fetcher._fetch_min_bytes = round(for_s * 1000), until_bytes

    def positions(self, topic: str) -> list[tuple[TP, int, int]]:
        """Each assigned partition, the next offset to fetch and its end offset. Asks no broker."""
        subscription = self.client._subscription.subscription
        if not (assignment := subscription and subscription.assignment):
            return []
        states = [(tp, assignment.state_value(tp)) for tp in assignment.tps if tp.topic == topic]
        return [(tp, state._position or 0, state.highwater or 0) for tp, state in states]

    def changelog_partitions(self) -> set[TP]:
        return set(filter(self._is_changelog_tp, self.assignment()))

    def unpaused_partitions(self) -> set[TP]:
        return self._get_active_partitions()

    def as_faust_message(self, partition: TP, record: Any) -> Message:
        return self._to_message(partition, record)


def recovered_partitions(table: faust.Table[Any, Any]) -> set[int]:
    """The partitions of the table's changelog that Faust's recovery has read for this worker."""
    return {tp.partition for tp in table.app.tables.recovery.actives_for_table[table]}  # type: ignore[attr-defined]
