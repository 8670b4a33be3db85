"""What the history holds of one period: the time observed, the failures and the jobs."""

from collections.abc import Iterator
from typing import NamedTuple

from kernwatch.history.database import Database
from kernwatch.model.events import FLEET
from kernwatch.model.verdicts import SEVERITY_RANK
from kernwatch.parsers.conditions import load_conditions

_REAL = "NOT synthetic AND NOT planned"
_SEVERITIES = list(SEVERITY_RANK)


class Stretch(NamedTuple):
    """A time in which a node was heard."""

    node: str
    first: int
    last: int
    driver: str | None


class CountedFailure(NamedTuple):
    """A fault that can end a job. A fleet incident is one, and its members are none."""

    incident: str
    node: str
    condition: str
    code: int | None
    at: int
    fatal: bool
    times: int
    shared: bool

    @property
    def is_nodes_own(self) -> bool:
        return self.node != FLEET and not self.shared


class Ticket(NamedTuple):
    """An incident above `info`."""

    condition: str
    code: int | None
    in_fleet: bool
    resolved: bool
    opened: int
    taken: int | None
    repaired: int | None  # when it last stopped being open


def stretches(db: Database, since: int, until: int) -> Iterator[Stretch]:
    """In order for each node. Where boots overlap, the time counts once."""
    query = "SELECT node, first, last, driver FROM spans WHERE last >= ? AND first <= ? ORDER BY node, first"
    previous, reached = None, since
    for node, first, last, driver in db.execute(query, (since, until)):
        start, end = max(first, reached if node == previous else since), min(last, until)
        if end > start:
            previous, reached = node, end
            yield Stretch(node, start, end, driver)


def failures(db: Database, since: int, until: int) -> list[CountedFailure]:
    table = load_conditions()
    rows = db.execute(
        f"""SELECT id, node, condition, code, at, failures.severity, failures.count, shared
        FROM failures JOIN incidents ON id = incident
        WHERE at >= ? AND at < ? AND fleet IS NULL AND {_REAL}""",
        (since, until),
    )
    return [
        CountedFailure(
            incident, node, condition, code, at, _SEVERITIES[severity] == "fatal", count, bool(shared)
        )
        for incident, node, condition, code, at, severity, count, shared in rows
        if not table[condition].blind and table[condition].can_end_job(_SEVERITIES[severity])
    ]


def tickets(db: Database, since: int, until: int) -> list[Ticket]:
    rows = db.execute(
        f"""SELECT condition, code, fleet IS NOT NULL, status = 'resolved', opened, taken, (
            SELECT min(at) FROM events WHERE incident = id
            AND revision > coalesce((SELECT max(revision) FROM events WHERE incident = id AND open), 0))
        FROM incidents WHERE severity IN (1, 2) AND opened >= ? AND opened < ? AND {_REAL}""",
        (since, until),
    )
    return [Ticket(*row) for row in rows]


def job_count(db: Database, since: int, until: int) -> int:
    query = """SELECT count(*) FROM jobs WHERE first < ?2
        AND (last >= ?1 OR EXISTS (SELECT 1 FROM job_runs WHERE job = id AND end IS NULL))"""
    return int(db.execute(query, (since, until)).fetchone()[0])


def jobs_hit(db: Database, since: int, until: int) -> set[tuple[str, str]]:
    """Each job and node where the node had a fault above `info` during the job, or went down under it."""
    table = load_conditions()
    # By time, since a link's incident opens only once it has stayed down, when its job may be gone. A job
    # that no shipper listed is known only from a line that names it.
    named = db.execute(
        f"""WITH failed AS (SELECT id, node, condition, at FROM failures JOIN incidents ON id = incident
            WHERE at >= ?1 AND at < ?2 AND {_REAL})
        SELECT job, node, condition FROM failed JOIN job_runs USING (node)
        WHERE start <= at AND coalesce(end >= at, 1)
        UNION SELECT job, node, condition FROM failed JOIN incident_jobs ON incident = id
        WHERE job NOT IN (SELECT id FROM jobs)""",
        (since, until),
    )
    lost = db.execute("SELECT job, node FROM job_runs WHERE lost AND end >= ? AND end < ?", (since, until))
    faulty = {(job, node) for job, node, condition in named if not table[condition].blind}
    return faulty | {(job, node) for job, node in lost}
