"""A real journald, in namespaces of its own, with a FIFO for its /dev/kmsg."""

import fcntl
import itertools
import os
import signal
import subprocess
import time
from contextlib import ExitStack

import pytest

from kernwatch.model.times import SECOND
from kernwatch.runtime.clock import mono_now
from kernwatch.shippers import journal_barrier, shipper
from tests.shippers.node import Node, record
from tests.support.processes import eventually
from tests.support.programs import need, need_systemd_python, tool
from tests.support.timeline import link, xid

NAMESPACES = ["unshare", "--user", "--map-root-user", "--mount", "--net", "--uts", "--propagation", "private"]
# Nothing of the host's /dev, /run or /var/log stays in reach.
SCRIPT = """
set -e
for name in null urandom; do touch "$1/dev/$name"; mount --bind "/dev/$name" "$1/dev/$name"; done
mount --bind "$1/run" /run
mount -t tmpfs none /var/log
mount --bind "$1/machine-id" /etc/machine-id
mount --rbind "$1/dev" /dev
SYSTEMD_LOG_TARGET=console exec /lib/systemd/systemd-journald
"""
CONFIG = "[Journal]\nStorage=volatile\nAudit=\nForwardToWall=no\nRuntimeMaxFiles=2\n"


class Journald:
    def __init__(self, folder, start, stack):
        for name in ("dev", "run/log/journal", "run/systemd/journal", "run/systemd/journald.conf.d"):
            (folder / name).mkdir(parents=True)
        (folder / "run/systemd/journald.conf.d/test.conf").write_text(CONFIG)
        (folder / "machine-id").write_text("ab" * 16 + "\n")
        os.mkfifo(folder / "dev/kmsg")
        # In packet mode each read gives one record, as the device does.
        self._kmsg = os.open(folder / "dev/kmsg", os.O_RDWR)
        stack.callback(os.close, self._kmsg)
        fcntl.fcntl(self._kmsg, fcntl.F_SETFL, os.O_DIRECT)
        self._seq = itertools.count()
        self.process = start(folder, program=[*NAMESPACES, "sh", "-c", SCRIPT, "sh"])
        self.journal = folder / "run/log/journal"
        eventually(lambda: any(self.journal.glob("*/system.journal")) or self.process.poll() is not None)
        assert self.process.poll() is None, self.process.log
        # A socket's path is short, and the test's folder may not be.
        self.socket = f"/proc/{self.process.pid}/root/run/systemd/journal/socket"

    def log(self, text, priority=4):
        os.write(self._kmsg, record(next(self._seq), time.monotonic(), text, priority).encode())

    def rotate(self):
        before = set(self.journal.glob("*/system@*"))
        self.process.send_signal(signal.SIGUSR2)
        eventually(lambda: set(self.journal.glob("*/system@*")) - before)


@pytest.fixture
def journald(tmp_path, start):
    need_systemd_python()
    tool("systemd-journald")
    allowed = subprocess.run([*NAMESPACES, "true"], capture_output=True).returncode == 0
    need(allowed, "sudo .venv/bin/pytest tests/shippers/test_journald.py  # for user namespaces")
    with ExitStack() as stack:
        yield Journald(tmp_path / "root", start, stack)


@pytest.fixture
def shipped(tmp_path, journald):
    node = Node(tmp_path / "state", journal_dir=str(journald.journal))
    with node.following(journald_socket=journald.socket) as shipped:
        yield shipped


def test_lines_and_drills_come_through_rotation_and_vacuuming_as_they_were_written(journald, shipped):
    texts = [xid(f"{n}b", 79) for n in range(6)]
    for n, text in enumerate(texts):
        journald.log(text, priority=4 if n else 8 + 4)
        shipped.wait_for(text)
        journald.rotate()
    shipped.wait_for_heartbeats()

    assert len(list(journald.journal.glob("*/system@*"))) < len(texts)
    assert (shipped.texts, shipped.gaps) == (texts, [])
    assert [event.synthetic for event in shipped.events] == [True] + [False] * 5


def test_while_journald_stalls_no_time_is_proven(journald, shipped, monkeypatch):
    journald.log(link("down"))
    shipped.wait_for(link("down"))
    with journald.process.frozen():
        stalled_at = mono_now()
        journald.log(link("up"))
        eventually(lambda: mono_now() > stalled_at + 3 * SECOND)
        shipped.wait_for_heartbeats()
        assert shipped.headers[-1]["through"] <= stalled_at
        monkeypatch.setattr(journal_barrier, "STALLED_AFTER", 2 * SECOND)
        monkeypatch.setattr(shipper, "NO_LOG_GRACE", 0)
        eventually(lambda: "stopped reading" in shipped.of_kind("shipper")[-1].get("no_log", ""))

    shipped.wait_for(link("up"))
    eventually(lambda: shipped.headers[-1]["through"] > stalled_at + 3 * SECOND)
    down, up = shipped.lines
    assert up["mono"] - down["mono"] == pytest.approx(up["stamp"] - down["stamp"], abs=SECOND)
