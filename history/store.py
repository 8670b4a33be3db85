"""Writing the history."""

import logging
import sqlite3
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

from kernwatch.history.coverage import stored_reports
from kernwatch.history.database import DamagedHistory, Database, explaining_errors, open_for_writing
from kernwatch.history.facts import Source, fact, set_fact
from kernwatch.history.writers.batches import write_batch
from kernwatch.history.writers.clocks import Clocks
from kernwatch.history.writers.events import write_event
from kernwatch.history.writers.pruning import prune
from kernwatch.history.writers.templates import unread_lines
from kernwatch.model.coverage import Coverage, PartitionReport
from kernwatch.model.errors import BadRecord, NewerFormat
from kernwatch.model.events import Event
from kernwatch.model.settings.root import Settings
from kernwatch.model.times import MINUTE, SECOND, micros
from kernwatch.parsers.batches import Parsed
from kernwatch.parsers.inventory_reload import InventoryReloader
from kernwatch.parsers.policy import load_policy
from kernwatch.runtime.clock import wall_now

log = logging.getLogger(__name__)

PRUNE_EVERY = 10 * MINUTE
INVENTORY_EVERY = 2 * SECOND

Offsets = Mapping[tuple[str, int], int]  # for each topic and partition, the next one to read


class Received(Struct, frozen=True):
    """An event or a batch, and what else is known of the record that it came in."""

    value: Event | Parsed
    record: bytes = b""  # a batch's bytes, for the lines that no rule reads
    time: int | None = None  # by a clock that is not the node's


class History:
    """The one writer of a history file. Any thread may call it."""

    def __init__(self, path: Path, settings: Settings) -> None:
        self._path = path
        self._settings = settings.history
        self._inventory, self._inventory_checked = InventoryReloader(settings), 0
        self._policy = load_policy(settings)
        self._db = open_for_writing(path)
        self._lock = threading.Lock()
        self._pruned = 0
        self._source: Source = "inline"
        with explaining_errors(path):
            self._clocks = Clocks(self._db)

    def add_events(self, events: Iterable[Event]) -> None:
        self.add(events, (), {})

    def add_batch(self, batch: Parsed, record: bytes, events: Iterable[Event]) -> None:
        """A batch that has just been judged, with the events that it gave."""
        self.store([Received(batch, record), *map(Received, events)], {})

    def add(self, events: Iterable[Event], batches: Iterable[Parsed], offsets: Offsets) -> None:
        self.store([*map(Received, batches), *map(Received, events)], offsets)

    def store(self, arrivals: Iterable[Received], offsets: Offsets) -> None:
        """All or nothing, so that the offsets never pass a record that was not stored."""
        now = wall_now()
        with self._transaction() as db:
            if abs(now - self._inventory_checked) > INVENTORY_EVERY:
                self._policy, self._inventory_checked = self._inventory.refreshed(self._policy), now
            set_fact(db, "source", self._source)
            for arrival in arrivals:
                with skipping_bad_records(db):
                    self._write(db, arrival, now)
            rows = [(*partition, offset) for partition, offset in offsets.items()]
            db.executemany("INSERT OR REPLACE INTO offsets VALUES (?, ?, ?)", rows)
            if abs(now - self._pruned) > PRUNE_EVERY:
                prune(db, now, self._settings)
                self._pruned = now

    def note_reports(self, reports: Sequence[PartitionReport]) -> Coverage:
        """From now on, only the workers' reports prove that what is stored was judged."""
        self._source = "workers"
        with self._transaction() as db:
            set_fact(db, "source", self._source)
            for report in reports:
                row = (report.partition, msgspec.json.encode(report))
                db.execute("DELETE FROM coverage WHERE partition >= ?", (report.partitions,))
                db.execute("INSERT OR REPLACE INTO coverage VALUES (?, ?)", row)
            return stored_reports(db)

    def offsets(self) -> Offsets:
        with self._transaction() as db:
            return {(topic, partition): at for topic, partition, at in db.execute("SELECT * FROM offsets")}

    def note_topics(self, ids: Mapping[str, str]) -> list[str]:
        """Returns the topics that have been deleted and made again, and forgets their offsets."""
        with self._transaction() as db:
            known = msgspec.json.decode(fact(db, "topic_ids", "{}"))
            remade = [topic for topic in ids if known.get(topic, ids[topic]) != ids[topic]]
            db.executemany("DELETE FROM offsets WHERE topic = ?", [(topic,) for topic in remade])
            set_fact(db, "topic_ids", msgspec.json.encode({**known, **ids}).decode())
            return remade

    def close(self) -> None:
        with self._lock:
            self._db.close()

    def _write(self, db: Database, arrival: Received, now: int) -> None:
        value, arrived = arrival.value, arrival.time
        if isinstance(value, Event):
            write_event(db, self._clocks.corrected(db, value, arrived) if arrived else value, now)
        else:
            clock = self._clocks.of_batch(value.header, arrived, now)
            unread = unread_lines(arrival.record, value)
            write_batch(db, value, unread, self._policy, clock, micros(self._settings.unseen_after_s))

    @contextmanager
    def _transaction(self) -> Iterator[Database]:
        if not self._path.exists():  # SQLite would go on writing to a file that nobody can read
            raise DamagedHistory(f"the history {self._path} has been removed; start again to make a new one.")
        with self._lock, explaining_errors(self._path), self._db as db:
            db.execute("BEGIN IMMEDIATE")
            yield db


@contextmanager
def skipping_bad_records(db: Database) -> Iterator[None]:
    """A record that cannot be stored leaves nothing behind, and does not hold up the next.

    Trouble with the file or the disk is not the record's fault, and is raised.
    """
    db.execute("SAVEPOINT record")
    try:
        yield
    except Exception as error:
        if isinstance(error, NewerFormat) or type(error) in (sqlite3.OperationalError, sqlite3.DatabaseError):
            raise
        db.execute("ROLLBACK TO record")
        if isinstance(error, BadRecord | OverflowError):
            log.warning("The history skips a record: %s.", error)
        else:
            log.exception("The history skips a record that set off a fault in kernwatch; please report it.")
    db.execute("RELEASE record")
