"""`watch` and `ship` on a real file system that fills or turns read-only, and with damaged files."""

import json
import sqlite3
import subprocess
from contextlib import closing

import pytest

from kernwatch.history.database import reading
from kernwatch.model.batches import Line
from kernwatch.model.settings.load import settings_from
from kernwatch.operations import watch_storage
from kernwatch.operations.watch import LocalPipeline
from kernwatch.operations.watch_storage import WatchStorage
from tests.shippers.node import Shipped, append, record
from tests.support.processes import KERNWATCH, eventually
from tests.support.programs import need
from tests.support.timeline import xid
from tests.support.worker import batch

NAMESPACE = ["unshare", "--user", "--map-root-user", "--mount", "--propagation", "private"]


class Disk:
    """A small tmpfs in a mount namespace of its own."""

    def __init__(self, path, start):
        self.path = path
        path.mkdir()
        script = f"mount -t tmpfs -o size=4m none {path} && echo mounted && exec sleep 600"
        holder = start(program=[*NAMESPACE, "sh", "-c", script])
        eventually(lambda: holder.output)
        self.enter = ["nsenter", "--target", str(holder.pid), "--user", "--mount", "--preserve-credentials"]

    def run(self, script):
        subprocess.run([*self.enter, "sh", "-c", f"cd {self.path} && {script}"], check=True)

    def fill(self):
        self.run("! cat /dev/zero > filler 2> /dev/null")

    def set_mode(self, mode):
        self.run(f"mount -o remount,bind,{mode} {self.path}")


@pytest.fixture
def disk(tmp_path, start):
    need(subprocess.run([*NAMESPACE, "true"], capture_output=True).returncode == 0, "user namespaces")
    return Disk(tmp_path / "disk", start)


@pytest.fixture
def kmsg(tmp_path):
    append(tmp_path / "kmsg", record(1, 1000, xid("1b", 79)))
    return tmp_path / "kmsg"


@pytest.fixture
def started(disk, kmsg, start):
    def started(*command, env=None):
        quick = {"KERNWATCH_SHIP__HEARTBEAT_S": "0.2", "KERNWATCH_PROBES__ENABLED": "false"}
        flags = "--kmsg", kmsg, "--state-dir", disk.path / "state"
        return start(*command, *flags, program=[*disk.enter, *KERNWATCH], env=quick | (env or {}))

    return started


def seen(service):
    events = map(json.loads, service.output.rpartition("\n")[0].splitlines())
    return [(each.get("device", {}).get("pci", each["condition"]), each["status"]) for each in events]


def wait_for(service, *events):
    eventually(lambda: set(events) <= set(seen(service)) or service.poll() is not None)
    assert service.poll() is None, service.log


FIRST, SECOND = ("0000:1b:00.0", "open"), ("0000:9b:00.0", "open")
TROUBLE, MENDED = ("node.state_dir", "open"), ("node.state_dir", "resolved")


def test_a_disk_that_fills_is_one_more_fault_and_loses_nothing_once_it_has_room(disk, kmsg, started):
    watch = started("watch", "--json")
    wait_for(watch, FIRST)
    with watch.frozen():  # or a write of its own could meet the full disk before the line comes
        disk.fill()
        append(kmsg, record(2, 5000, xid("9b", 79)))
    wait_for(watch, SECOND, TROUBLE)
    disk.run("rm filler")
    wait_for(watch, MENDED)
    assert (watch.stop(), seen(watch)) == (0, [FIRST, SECOND, TROUBLE, MENDED])
    command = [*disk.enter, *KERNWATCH, "incidents", "--state-dir", disk.path / "state"]
    assert subprocess.run(command, capture_output=True, text=True).stdout.count("Xid 79") == 2


def test_watch_starts_on_a_read_only_disk_with_the_state_that_it_had(disk, kmsg, started):
    before = started("watch", "--json")
    wait_for(before, FIRST)
    before.stop()
    disk.set_mode("ro")
    append(kmsg, record(2, 5000, xid("9b", 79)))
    watch = started("watch", "--json")
    wait_for(watch, SECOND, TROUBLE)
    assert FIRST not in seen(watch)


def test_watch_starts_on_a_full_disk_for_the_first_time(disk, started):
    disk.fill()
    wait_for(started("watch", "--json"), FIRST, TROUBLE)


def test_ship_starts_on_a_read_only_disk_and_reports_it(disk, started, kafka):
    disk.set_mode("ro")
    kafka.create_topics()
    started("ship", env=kafka.env)

    def events():
        return Shipped(each.value() for each in kafka.read(kafka.topics.logs)).events

    eventually(lambda: len(events()) == 2)
    assert [event.condition for event in events()] == ["gpu.xid", "node.state_dir"]


def judge(storage, settings, at_s):
    storage.tend()
    line = Line(text=xid(f"{at_s // 1000}b", 79), mono=at_s * 10**6)
    LocalPipeline(settings, storage.outbox, storage).send(batch("n1", at_s, line)[1])


@pytest.mark.parametrize("page", [0, 2], ids=["header", "pages"])
@pytest.mark.parametrize("running", [False, True])
def test_a_damaged_history_is_set_aside_and_refilled(tmp_path, monkeypatch, page, running):
    monkeypatch.setattr(watch_storage, "TEND_EVERY_S", 0)
    monkeypatch.setattr(watch_storage, "TEND_SHARE", 10**9)
    settings, path = settings_from({"state_dir": str(tmp_path)}), tmp_path / "history.sqlite"
    storage = WatchStorage(settings)
    judge(storage, settings, 1000)
    with closing(sqlite3.connect(path)) as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    if not running:
        storage.close()
    zeros = f"dd if=/dev/zero of={path} bs=4096 count=20 seek={page} conv=notrunc"
    subprocess.run(zeros.split(), check=True)
    with closing(storage if running else WatchStorage(settings)) as storage:
        judge(storage, settings, 9000)
        assert (storage.set_aside, storage.unwritable) == (f"{path}.damaged", None)
    with reading(path) as db:
        assert db.execute("SELECT count(*) FROM incidents").fetchone()[0] == 2


def test_a_damaged_outbox_is_set_aside_and_the_boot_is_judged_again(disk, started):
    before = started("watch", "--json")
    wait_for(before, FIRST)
    before.stop()
    disk.run("rm -f state/outbox.sqlite-* && yes | head -c 9000 > state/outbox.sqlite")
    watch = started("watch", "--json")
    wait_for(watch, FIRST, TROUBLE)
    disk.run("rm state/outbox.sqlite.damaged")
    wait_for(watch, MENDED)
