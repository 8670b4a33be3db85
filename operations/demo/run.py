"""Running the demo, and checking that the webhook received exactly the faults that were planted."""

import queue
import secrets
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from tempfile import TemporaryDirectory
from typing import Protocol

from msgspec.structs import replace

from kernwatch.history.database import history_path
from kernwatch.history.store import History
from kernwatch.model.errors import KernwatchError
from kernwatch.model.events import Event
from kernwatch.model.mutes import Mute
from kernwatch.model.settings.root import Settings
from kernwatch.model.settings.section import Secret
from kernwatch.model.settings.sinks import WebhookSink
from kernwatch.operations.demo import pipelines, scenario
from kernwatch.operations.demo.receiver import Receiver
from kernwatch.operations.demo.tour import Tour
from kernwatch.runtime.clock import wall_now
from kernwatch.runtime.health import Health
from kernwatch.sinks.contracts import Stopped
from kernwatch.sinks.factory import loops_of
from kernwatch.sinks.service import run_sinks

TIMEOUT_S = 90
HEARTBEAT_S = 15


class DemoProgress(Protocol):
    """What the demo tells its user."""

    def sending(self, nodes: int, brokers: str | None) -> None: ...
    def delivered(self, event: Event) -> None: ...
    def passed(self, faults: int) -> None: ...
    def serving(self, address: str) -> None: ...


Serve = Callable[[Settings, Health, list[Mute]], str]  # starts the dashboard, and returns its address


def run_demo(given: Settings, seed: int, progress: DemoProgress, serve: Serve, stop: threading.Event) -> None:
    story, receiver, health = scenario.Scenario(seed, wall_now()), Receiver(), Health()
    route = pipelines.through_kafka if given.given_brokers else pipelines.locally
    progress.sending(scenario.NODES, given.brokers if given.given_brokers else None)
    with (
        TemporaryDirectory(prefix="kernwatch-demo-", ignore_cleanup_errors=True) as folder,
        suppress(Stopped),
    ):
        settings = _own_settings(given, folder, receiver)
        tour = Tour(seed, wall_now(), settings) if settings.port else None
        if tour:
            tour.store_past()
        history = History(history_path(settings), settings) if tour else None
        address = serve(settings, health, tour.mutes) if tour else None
        with route(settings, history, stop) as (send, feed), ThreadPoolExecutor() as pool:
            sinks = pool.submit(run_sinks, loops_of(settings), feed, stop, health)
            try:
                send(story.past())
                _receive(receiver, story, progress, stop)
                if tour and history and address:
                    progress.serving(address)
                    while not stop.wait(HEARTBEAT_S):
                        send(story.at(wall_now()))
                        history.store(tour.at(wall_now()), {})
            finally:
                stop.set()
                sinks.result()


def _own_settings(given: Settings, folder: str, receiver: Receiver) -> Settings:
    """Its own topics, state and sink, so that a demo can never page anyone or touch a real fleet."""
    sink = WebhookSink(url=Secret(receiver.url), secret=Secret(receiver.secret), replay=True)
    return Settings(
        given_brokers=given.given_brokers,
        kafka=replace(given.kafka, prefix=f"{given.kafka.prefix}-demo-{secrets.token_hex(4)}", partitions=2),
        state_dir=folder,
        port=given.port,
        listen=given.listen,
        history=given.history,
        verbose=given.verbose,
        sinks={"demo": sink},
    )


def _receive(
    receiver: Receiver, story: scenario.Scenario, progress: DemoProgress, stop: threading.Event
) -> None:
    """Until every planted fault has come and the webhook has then been quiet for a moment."""
    tickets: dict[str, Event] = {}
    deadline = time.monotonic() + TIMEOUT_S
    while time.monotonic() < deadline:
        if stop.is_set():
            raise Stopped
        try:
            event = receiver.events.get(timeout=0.5)
        except queue.Empty:
            if len(tickets) >= len(story.faults):
                break
            continue
        progress.delivered(event)
        tickets[event.incident] = event
    found = sorted((event.node, event.condition) for event in tickets.values())
    if found != sorted(story.faults):
        raise KernwatchError(f"the demo planted {sorted(story.faults)}, but the webhook received {found}.")
    progress.passed(len(tickets))
