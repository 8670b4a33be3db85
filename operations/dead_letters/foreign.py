"""Turns a dead letter from another shipper's topic into batches, as the worker would have."""

from collections.abc import Callable, Mapping

from kernwatch.model.errors import BadRecord
from kernwatch.model.settings.root import Settings
from kernwatch.model.times import from_rfc3339
from kernwatch.operations.dead_letters.store import StoredDeadLetter
from kernwatch.parsers.foreign.records import ForeignReader
from kernwatch.runtime.clock import wall_now
from kernwatch.stream_app.engine.state import STATE
from kernwatch.stream_app.foreign.relay import KeyedRecord, Relay


class ForeignLetters:
    def __init__(self, settings: Settings, states: Callable[[], Mapping[str, bytes | None]]) -> None:
        """A line is dated by its node's stored state, which knows the boot."""
        self._reader = ForeignReader(settings)
        self._relay = Relay(settings)
        self._states = states
        self._restored: set[str] = set()

    def batches(self, letter: StoredDeadLetter) -> list[KeyedRecord]:
        """Empty for noise or an outdated line. Raises BadRecord if the letter is still unreadable."""
        written = from_rfc3339(letter.time) if letter.time else wall_now()
        arrivals, problem = self._reader.read(letter.value, letter.node.encode(), written)
        if problem:
            raise BadRecord(problem)
        for node in {arrival.node for arrival in arrivals} - self._restored:
            stored = self._states().get(node)
            self._relay.restore(node, STATE.decode(stored) if stored else None)
            self._restored.add(node)
        self._relay.hold(arrivals)
        self._relay.end_round(0)  # lines are held for one round
        return [(node, batch) for node, batch in self._relay.end_round(0) if batch.count(b"\n") > 1]
