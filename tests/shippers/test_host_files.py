"""Crash dumps, and the files of Fabric Manager and IMEX, beside the running boot's journal."""

import os
import subprocess
import time
from pathlib import Path
from unittest import mock

import pytest

from kernwatch.model.batches import CRASH_DUMP_CHARS
from kernwatch.shippers import host_files, service_logs
from kernwatch.shippers.access import unreadable
from kernwatch.shippers.clocks import booted_at, this_boot
from tests.shippers.node import Node, append, record
from tests.shippers.test_journald import NAMESPACES
from tests.support.journal import entry, kernel, unit
from tests.support.processes import eventually
from tests.support.programs import need

PSTORE_PROGRAM = Path("/lib/systemd/systemd-pstore")
# It gets the test's folders in place of the machine's, and no journald to log to.
RUN_PSTORE = f"""
for folder in /run /sys/fs /var/lib; do mount -t tmpfs none $folder; done
mkdir -p /sys/fs/pstore /var/lib/systemd/pstore
mount --bind "$1" /sys/fs/pstore
mount --bind "$2" /var/lib/systemd/pstore
SYSTEMD_LOG_TARGET=console exec {PSTORE_PROGRAM}
"""
OLDER = "Panic#1 Part2\n<6>[   10.000000] an older line\n"
NEWER = "Panic#1 Part1\n<0>[   11.000000] Kernel panic - not syncing: sysrq triggered crash\n"
UNCLEAN = "File /var/log/journal/ab/system.journal corrupted or uncleanly shut down, renaming and replacing."
FM = "nvidia-fabricmanager"
NOW = {"boot": this_boot(), "booted_at": booted_at()}


@pytest.fixture
def node(tmp_path, journal):
    journal.append([kernel("Linux version 6.1", 1, PRIORITY=5, **NOW)])
    ship = {"crash_dirs": [str(tmp_path / name) for name in ("pstore", "archive", "crash")]}
    watched = {"contains": "NVSwitch", "unit": [FM]}
    return Node(tmp_path, journal_dir=str(journal.path), ship=ship, rules={"patterns": {"fm": watched}})


def put(path, text, age_s=0):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    os.utime(path, (time.time() - age_s,) * 2)


def dumps(node):
    with mock.patch.object(host_files, "POLL_S", 90):  # or the shipper may catch up before its search ends
        return [(row["origin"], row["text"]) for row in node.ship().of_kind("crash_dump")]


def test_the_header_has_the_kernel_and_a_line_its_level(node):
    shipped = node.ship()
    assert (shipped.headers[0]["kernel"], shipped.lines[0]["level"]) == (os.uname().release, 5)


@pytest.mark.parametrize(
    "names",
    [
        ("erst-7000000000000000001", "erst-7000000000000000002"),
        ("efi-177240000001001", "efi-177240000102001"),
    ],
)
def test_a_dump_is_sent_whole_and_once_though_systemd_then_moves_it(node, tmp_path, names):
    need(PSTORE_PROGRAM.exists(), "apt-get install systemd")
    need(subprocess.run([*NAMESPACES, "true"], capture_output=True).returncode == 0, "user namespaces")
    for name, text in zip(names, (NEWER, OLDER), strict=True):
        put(tmp_path / f"pstore/dmesg-{name}", text)
    assert dumps(node) == [("pstore", OLDER + NEWER)]
    folders = tmp_path / "pstore", tmp_path / "archive"
    folders[1].mkdir()
    subprocess.run([*NAMESPACES, "sh", "-ec", RUN_PSTORE, "sh", *folders], check=True)
    assert list(tmp_path.glob("archive/**/dmesg.txt"))
    assert dumps(node) == []
    node.checkpoint.unlink()
    assert dumps(node) == [("pstore", OLDER + NEWER)]


def test_a_dump_is_offered_again_until_it_is_acknowledged(node, tmp_path):
    put(tmp_path / "archive/7/dmesg.txt", OLDER + NEWER)
    offers = []
    with node.following(acknowledge=lambda record: bool(offers.append(record))):
        eventually(lambda: offers)
    assert dumps(node) == [("pstore", OLDER + NEWER)]


@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_a_dump_with_other_line_ends_is_sent(node, tmp_path, line_end):
    put(tmp_path / "archive/7/dmesg.txt", (OLDER + NEWER).replace("\n", line_end))
    [(_, text)] = dumps(node)
    assert text.splitlines() == (OLDER + NEWER).splitlines()


def test_two_crashes_stay_apart_and_kdump_gives_the_end_of_its_text(node, tmp_path):
    put(tmp_path / "pstore/dmesg-ramoops-0", NEWER, age_s=3)
    put(tmp_path / "pstore/dmesg-ramoops-1", NEWER.replace("11", "99"), age_s=2)
    put(tmp_path / "crash/202603010000/dmesg.202603010000", "[    1.0] line\n" * 50_000 + "[    2.0] end\n")
    first, second, (origin, text) = dumps(node)
    assert (first[1], second[1], origin) == (NEWER, NEWER.replace("11", "99"), "kdump")
    assert (text[:9], text[-4:], len(text) > CRASH_DUMP_CHARS - 20) == ("[    1.0]", "end\n", True)


def test_what_is_old_or_no_crash_or_not_the_kernels_is_not_sent(node, tmp_path):
    put(tmp_path / "pstore/dmesg-erst-1", NEWER, age_s=time.monotonic() + 7200)
    put(tmp_path / "pstore/dmesg-erst-2", "Shutdown#1 Part1\n<0>[ 5.0] reboot: Restarting system\n")
    put(tmp_path / "secret", "[ 1.0] not a dump\n")
    put(tmp_path / "crash/forged/vmcore-dmesg.txt", "[ 1.0] Kernel panic\n" * (os.geteuid() == 0))
    os.chown(tmp_path / "crash/forged", os.geteuid() or 1000, -1)
    (tmp_path / "crash/vmcore-dmesg.txt").symlink_to(tmp_path / "secret")
    os.mkfifo(tmp_path / "crash/dmesg.1")
    assert dumps(node) == []


def test_doctor_is_told_of_a_folder_that_is_refused(node, monkeypatch, tmp_path):
    def refuse(folder):
        raise PermissionError

    settings = node.settings()
    monkeypatch.setattr(os, "scandir", refuse)
    assert f"may not read {tmp_path / 'pstore'}" in dict(unreadable(settings))["crash dumps"]


def test_journalds_notice_of_an_unclean_end_is_no_drill(from_journal, journal, from_kmsg, kmsg):
    written = {"SYSLOG_FACILITY": 5, "SYSLOG_IDENTIFIER": "systemd-journald", "SYSLOG_PID": 9, "PRIORITY": 4}
    journal.append([kernel(UNCLEAN, 5, **written)])
    append(kmsg, record(0, 5, f"systemd-journald[9]: {UNCLEAN}", priority=5 * 8 + 4))
    for shipped in (from_journal.ship(), from_kmsg.ship()):
        [line] = shipped.lines
        assert (line["text"], line["source"], "synthetic" in line) == (UNCLEAN, "systemd-journald", False)


def test_what_systemd_says_of_a_unit_is_that_units_line_and_no_one_else_can_say_it(node, journal):
    about = {"_TRANSPORT": "journal", "UNIT": f"{FM}.service", **NOW}
    journal.append(
        [entry("Failed", 2, _PID=1, _SYSTEMD_UNIT="init.scope", **about), entry("x", 3, _PID=7, **about)]
    )
    assert [(line["text"], line["source"]) for line in node.ship().lines[1:]] == [("Failed", FM)]


@pytest.mark.parametrize(
    ("named", "whole"),
    [("bmc", "bmc.service"), ("bmc.service",) * 2, ("data.mount",) * 2, ("org.bmc", "org.bmc.service")],
)
def test_a_pattern_may_name_a_unit_of_any_type(tmp_path, journal, named, whole):
    journal.append([entry("leak", 2, _TRANSPORT="journal", _SYSTEMD_UNIT=whole, **NOW)])
    rules = {"patterns": {"leak": {"contains": "leak", "unit": named}}}
    assert Node(tmp_path, journal_dir=str(journal.path), rules=rules).ship().texts == ["leak"]


def logged(text, age_s=6, zone_s=0):
    stamp = time.strftime("%b %d %Y %H:%M:%S", time.gmtime(time.time() - age_s + zone_s))
    return f"[{stamp}] [ERROR] [tid 38] {text}\n"


@pytest.mark.parametrize("zone_s", [0, -8 * 3600, 19_800])
def test_a_services_file_gives_this_boots_lines_once_at_their_time(node, tmp_path, zone_s):
    path = tmp_path / "fabricmanager.log"
    append(path, logged("last boot", time.monotonic() + 60, zone_s), "\r\n", logged("first", 20, zone_s))
    [line] = node.ship().lines[1:]
    assert (line["text"], line["source"], line["level"]) == ("first", FM, 3)
    assert 0 <= path.stat().st_mtime - line["wall"] / 1e6 - 19 < 3
    append(path, logged("second", zone_s=zone_s), "[Mar")
    assert node.ship().texts == ["second"]


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace(" ", "\N{NO-BREAK SPACE}"),
        lambda text: text.replace("[ERROR]", "\x1b[31m[ERROR]\x1b[0m"),
        lambda text: "\ufeff" + text,
        lambda text: "\0" * 5000 + text,  # as logrotate's copytruncate leaves it
    ],
    ids=["cr", "no-break spaces", "colour", "byte-order mark", "hole"],
)
def test_a_services_file_is_read_whatever_saving_added(node, tmp_path, saved):
    (tmp_path / "fabricmanager.log").write_bytes(saved(logged("the first") + logged("the second")).encode())
    assert node.ship().texts[1:] == ["the first", "the second"]


def test_a_line_that_the_journal_has_too_is_sent_once(node, journal, tmp_path):
    # The file first: writing a journal can take longer than twins may be apart.
    append(tmp_path / "fabricmanager.log", logged("twice"), logged("twice"), logged("once"))
    journal.append([unit(FM, "twice", time.monotonic() - 6, **NOW)])
    assert node.ship().texts[1:] == ["twice", "twice", "once"]


def test_a_file_is_followed_as_it_appears_floods_rotates_and_begins_anew(node, tmp_path, monkeypatch):
    monkeypatch.setattr(service_logs, "READ_BYTES", 200)
    monkeypatch.setattr(service_logs, "BACKLOG_BYTES", 200)
    path, flood = tmp_path / "nvidia-imex.log", [f"line {number}" for number in range(20)]
    with node.following(heartbeat_s=0.2) as shipped:
        eventually(lambda: shipped)
        append(path, *map(logged, flood))
        shipped.wait_for(flood[-1])
    append(path, logged("before rotation"))
    path.rename(f"{path}.1")
    append(path, logged("after rotation"))
    assert shipped.texts[1:] + node.ship().texts == [*flood, "before rotation", "after rotation"]
    path.write_text(logged("emptied, and longer than it was before"))
    assert node.ship().texts == ["emptied, and longer than it was before"]
