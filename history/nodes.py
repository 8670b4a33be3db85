"""Every node's health, and one node in full."""

import sqlite3
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any, Literal, get_args

import msgspec
from msgspec import Struct

from kernwatch.history.coverage import coverage_of
from kernwatch.history.database import Database
from kernwatch.history.facts import fact
from kernwatch.history.jobs import JobRun, runs_on
from kernwatch.history.ports import LinkHistory, links_of
from kernwatch.history.unseen import UnseenPeriod, UnseenSpan, unseen_periods
from kernwatch.model.devices import Device
from kernwatch.model.policy import Policy
from kernwatch.model.times import LATEST, SECOND, to_rfc3339
from kernwatch.model.verdicts import Severity
from kernwatch.runtime.clock import wall_now

BOOTS_SHOWN = 200
JOBS_SHOWN = 200

NodeHealth = Literal["ok", Severity]
Liveness = Literal["live", "unseen", "left"]

_LABELS = msgspec.json.Decoder(dict[str, str])

# With max(), SQLite takes the other columns from the row that holds the maximum: a real fault before a drill.
# A silent node shows as unseen, not as faulty. The unary plus stops SQLite from scanning every incident
# through the index on `node`.
_WORST_UNRESOLVED = """
SELECT node, max(8 * (severity AND NOT synthetic) + 2 * severity + (status = 'open')),
    severity, status, summary, synthetic, acknowledged, total(condition = 'node.no_log') AS blind
FROM incidents WHERE status != 'resolved' AND condition != 'node.silent' {} GROUP BY +node
"""
_NODES = "SELECT name, labels, heard, goodbye, maintenance_until, forgotten FROM nodes"


class _Present(Struct, frozen=True):
    """What it takes to call a node healthy now."""

    now: int
    heard_after: int
    judging: bool


class NodeSummary(Struct, frozen=True, omit_defaults=True, gc=False):
    """A node's worst unresolved incident, and whether it is heard. Defaults are left out."""

    name: str
    health: NodeHealth = "ok"
    presence: Liveness = "live"
    verifying: bool = False
    summary: str = ""
    drill: bool = False
    acknowledged: bool = False
    maintenance: bool = False
    unjudged: bool = False  # it is `unseen` although it is heard, since its log is not being judged


class NodeGroup(Struct, frozen=True):
    """The nodes that share a label's value. The name is null for those without the label."""

    name: str | None
    nodes: list[NodeSummary]


class FleetOverview(Struct, frozen=True):
    """`counts` has the nodes of each health. One that is not heard is `unseen` too, and never `ok`."""

    counts: dict[str, int]
    labels: list[str]
    groups: list[NodeGroup]


class BootSummary(Struct, frozen=True):
    boot: str
    started: str | None
    last_heard: str


class MaintenanceWindow(Struct, frozen=True):
    until: str
    reason: str | None
    by: str | None


class NodeDetail(Struct, frozen=True, kw_only=True):
    """`jobs`, `links` and `unheard` are those of the period from `since` to `until`."""

    state: NodeSummary
    labels: dict[str, str]
    driver: str | None
    kernel: str | None
    clock_ahead_s: float
    maintenance: MaintenanceWindow | None
    last_heard: str | None
    boots: list[BootSummary]
    boots_total: int
    gpus: list[Device]
    since: str
    until: str
    jobs: list[JobRun]
    jobs_total: int
    links: list[LinkHistory]
    unheard: list[UnseenPeriod]


def fleet(db: Database, policy: Policy, group_by: str, heard_after: int) -> FleetOverview:
    """Nodes that are only in the inventory are shown too, as unseen."""
    worst, present = _worst_unresolved(db), _present(db, policy, heard_after)
    rows = db.execute(_NODES).fetchall()
    never_heard = policy.inventory.without(row["name"] for row in rows)
    rows += [(name, "{}", None, False, None, False) for name in never_heard]
    groups, keys, counts = defaultdict(list), set[str](), Counter[str]()
    for name, stored, heard, goodbye, maintenance_until, forgotten in rows:
        if not forgotten:
            labels = _labels(policy, name, stored)
            keys.update(labels)
            node = _summary(name, heard, goodbye, maintenance_until, worst.get(name), present)
            groups[labels.get(group_by)].append(node)
            counts["nodes"] += 1
            counts["unseen"] += node.presence != "live"
            counts[node.health] += node.presence == "live" or node.health != "ok"
    totals = {name: counts[name] for name in ("nodes", *get_args(NodeHealth), "unseen")}
    return FleetOverview(totals, sorted(keys), [NodeGroup(name, nodes) for name, nodes in groups.items()])


def node_by_name(
    db: Database, policy: Policy, name: str, heard_after: int, since: int, until: int = LATEST
) -> NodeDetail | None:
    stored = db.execute("SELECT * FROM nodes WHERE name = ?", (name,)).fetchone()
    if stored is None and not (name := policy.inventory.name_of(name) or ""):
        return None
    row = defaultdict[str, Any](lambda: None, stored or {"labels": "{}"})
    worst, present = _worst_unresolved(db, name).get(name), _present(db, policy, heard_after)
    state = _summary(name, row["heard"], row["goodbye"], row["maintenance_until"], worst, present)
    boots = db.execute(
        "SELECT boot, min(booted), max(last) FROM spans WHERE node = ? GROUP BY boot ORDER BY 3 DESC", (name,)
    ).fetchall()
    gpus = db.execute("SELECT device FROM gpus WHERE node = ? ORDER BY pci", (name,))
    jobs = "SELECT count(*) FROM job_runs WHERE node = ? AND (end IS NULL OR end >= ?) AND start <= ?"
    oldest = fact(db, "pruned_before", 0)
    gaps = [UnseenSpan(name, "expired", None, oldest)] if since < oldest else []
    gaps += unseen_periods(db, [name], max(since, oldest), until, present.now - present.heard_after)
    return NodeDetail(
        state=state,
        labels=_labels(policy, name, row["labels"]),
        driver=row["driver"],
        kernel=row["kernel"],
        clock_ahead_s=(row["skew"] or 0) / SECOND,
        maintenance=_maintenance(row) if state.maintenance else None,
        last_heard=_time(row["heard"]),
        boots=[BootSummary(boot, _time(at), to_rfc3339(last)) for boot, at, last in boots[:BOOTS_SHOWN]],
        boots_total=len(boots),
        gpus=[msgspec.json.decode(device, type=Device) for (device,) in gpus],
        since=to_rfc3339(since),
        until=to_rfc3339(until),
        jobs=runs_on(db, name, since, until, JOBS_SHOWN),
        jobs_total=db.execute(jobs, (name, since, until)).fetchone()[0],
        links=links_of(db, name, since, until, unseen=state.presence != "live" and not state.unjudged),
        unheard=[gap.formatted() for gap in gaps],
    )


def _present(db: Database, policy: Policy, heard_after: int) -> _Present:
    now = wall_now()
    return _Present(now, heard_after, coverage_of(db, policy, now, heard_after).current)


def _maintenance(row: Mapping[str, Any]) -> MaintenanceWindow:
    until = to_rfc3339(row["maintenance_until"])
    return MaintenanceWindow(until, row["maintenance_reason"], row["maintenance_by"])


def _time(wall: int | None) -> str | None:
    return to_rfc3339(wall) if wall else None


def _labels(policy: Policy, node: str, stored: str) -> dict[str, str]:
    labels = _LABELS.decode(stored)
    return labels | policy.host(node).labels if policy.inventory else labels


def _worst_unresolved(db: Database, *node: str) -> dict[str, sqlite3.Row]:
    query = _WORST_UNRESOLVED.format("AND node = ?" if node else "")
    return {row["node"]: row for row in db.execute(query, node)}


def _summary(
    name: str,
    heard: int | None,
    goodbye: bool,
    maintenance_until: int | None,
    worst: sqlite3.Row | None,
    present: _Present,
) -> NodeSummary:
    is_heard = not goodbye and (heard or 0) >= present.heard_after
    is_judged = present.judging and not (worst and worst["blind"])
    node = NodeSummary(
        name,
        presence="left" if goodbye else "live" if is_heard and is_judged else "unseen",
        maintenance=(maintenance_until or 0) > present.now,
        unjudged=is_heard and not is_judged,
    )
    if worst is None:
        return node
    return msgspec.structs.replace(
        node,
        health=get_args(Severity)[worst["severity"]],
        verifying=worst["status"] == "verifying",
        summary=worst["summary"],
        drill=bool(worst["synthetic"]),
        acknowledged=bool(worst["acknowledged"]),
    )
