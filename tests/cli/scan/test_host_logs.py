"""Faults beyond the GPU, in the logs and the shapes in which people bring them."""

import json
import os
import textwrap
from pathlib import Path

import pytest

from tests.cli.scan.story import (
    BANNER,
    BOOTED,
    DMESG,
    KERN_LOG,
    LOST,
    NOISE,
    SYSLOG,
    UNREACHABLE,
    link,
    written,
)
from tests.cli.scan.test_time import HOUR, column

MISMATCH = (
    "fabric manager NVIDIA GPU driver interface version 550.127.05 "
    "don't match with driver version 550.144.03."
)
OWN_FILE = "[Mar 02 2026 04:10:06] [INFO] [tid 1507] Fabric Manager version 550.127.05 is running\n"
FAILED = f"{OWN_FILE}[Mar 02 2026 04:10:07] [ERROR] [tid 1507] {MISMATCH}\n"


@pytest.mark.parametrize(
    "log",
    [
        FAILED,
        f"Mar  2 04:10:07 n1 nv-fabricmanager[1507]: {MISMATCH}\n",
        f"Mar  2 04:10:07 n1 nvidia-fabricmanager-start.sh[1507]: {MISMATCH}\n",
        f"Start of NVIDIA bug report log file.\n{'_' * 44}\n*** /var/log/fabricmanager.log\n{FAILED}",
        f"{MISMATCH}\n",
    ],
    ids=["its own file", "its tag", "its script's tag", "a bug report", "a paste"],
)
def test_fabric_managers_lines_are_read(scan, save, log):
    [ticket] = scan(save(log), "--json").tickets
    assert (ticket["condition"].partition(".")[0], ticket["severity"]) == ("fabric", "fatal")


def test_fabric_managers_file_belongs_to_the_node_in_whose_folder_it_lies(scan, save):
    save(FAILED, "logs/var/log/fabricmanager.log")
    save(written(KERN_LOG, [(900, NOISE)]), "logs/var/log/kern.log")
    assert column(scan("logs", "--json"), "node") == [("n1",)]


def test_a_sound_fabric_managers_file_says_nothing_of_the_kernel(scan, save):
    scanned = scan(save(OWN_FILE))
    assert (scanned.exit_code, scanned.output[:8]) == (2, "Unknown:")


def test_imexs_file_is_told_by_its_name(scan, save):
    rule = save("[rules.patterns.imex]\ncontains = 'is running'\nunit = 'nvidia-imex'\n", "k.toml")
    found = [
        len(scan(save(OWN_FILE, name), "--signals", "--config", rule).rows)
        for name in ("nvidia-imex.log", "a")
    ]
    assert found == [1, 0]


UNCLEAN = (
    "File /var/log/journal/0d4c/system.journal corrupted or uncleanly shut down, renaming and replacing."
)


def journal_row(text, at, **fields):
    return json.dumps(
        {"MESSAGE": text, "__MONOTONIC_TIMESTAMP": str(at * 10**6), "_TRANSPORT": "kernel"} | fields
    )


@pytest.mark.parametrize(
    "log",
    [
        *(
            written(prefix, [(0, BANNER), (4, f"systemd-journald[412]: {UNCLEAN}")])
            for prefix in (DMESG, "[{date:%c}] ", "<44>" + DMESG, KERN_LOG)
        ),
        f"6,1,0,-;{BANNER}\n44,2,4000000,-;systemd-journald[412]: {UNCLEAN}\n",
        written(SYSLOG, [(0, BANNER)]) + f"{BOOTED:%b %d %H:%M:%S} n1 systemd-journald[412]: {UNCLEAN}\n",
        f"{journal_row(BANNER, 0)}\n"
        + journal_row(UNCLEAN, 4, SYSLOG_IDENTIFIER="systemd-journald", SYSLOG_FACILITY="5"),
    ],
    ids=["dmesg", "dmesg -T", "dmesg -r", "kern.log", "kmsg", "journalctl", "JSON"],
)
def test_journalds_notice_of_an_unclean_end_is_read(scan, save, log):
    found = [(each["condition"], each["synthetic"]) for each in scan(save(log), "--json").rows]
    assert found == [("node.crashed", False)]


@pytest.mark.parametrize("prefix", [DMESG, SYSLOG, KERN_LOG])
def test_any_line_of_the_boot_before_makes_that_notice_a_ticket(scan, save, prefix):
    start = [(0, BANNER), (4, f"systemd-journald[412]: {UNCLEAN}")]
    log = written(prefix, [(900, NOISE)]) + written(prefix, start, booted=BOOTED + HOUR)
    assert column(scan(save(log), "--json"), "condition") == [("node.crashed",)]


def test_a_panic_in_pstore_and_the_unclean_start_after_it_are_one_incident(scan, save):
    panic = [(5000, "Kernel panic - not syncing: sysrq triggered crash")]
    save("Panic#1 Part1\n" + written("<0>" + DMESG, panic), "n1/var/lib/systemd/pstore/7723/dmesg.txt")
    start = [(0, BANNER), (4, f"systemd-journald[412]: {UNCLEAN}"), (60, NOISE)]
    save(written(KERN_LOG, start, booted=BOOTED + HOUR), "n1/var/log/kern.log")
    assert column(scan("n1", "--json"), "node", "condition") == [("n1", "kernel.panic")]


PANIC = (5000, "Kernel panic - not syncing: sysrq triggered crash")
EVERY_BOOT = [(0, BANNER), (12, link("18", "up")), (60, NOISE)]
CRASHED = [*EVERY_BOOT, (4000, LOST), PANIC]


@pytest.mark.parametrize("prefix", [KERN_LOG.removesuffix(DMESG), KERN_LOG], ids=["dates", "stamps too"])
@pytest.mark.parametrize("journalled", [5, 4, 3, 0], ids=["with the panic", "the Xid", "its start", "none"])
@pytest.mark.parametrize("later_boots", [1, 2])
def test_lines_that_every_boot_logs_do_not_move_a_dump(scan, save, prefix, journalled, later_boots):
    def verdicts():
        return column(scan("n1", "--json"), "condition", "status", "count", "note")

    def boot(story, hours):  # no two boots have the same stamps
        return written(
            prefix, [(at * (1 + hours / 99), text) for at, text in story], None, BOOTED + hours * HOUR
        )

    later = boot(sorted([*EVERY_BOOT, (4, f"systemd-journald[412]: {UNCLEAN}")]), 3)
    later += boot(EVERY_BOOT, 6) * (later_boots - 1)
    save(boot(CRASHED, 0) + later, "n1/journal.txt")
    without_a_dump = verdicts()
    assert "kernel.panic" in {row[0] for row in without_a_dump}

    dump = save("Panic#1 Part1\n" + written("<0>" + DMESG, CRASHED[1:]), "n1/pstore/dmesg.txt")
    if journalled < 4:  # then only its file's time tells which boot it ended
        os.utime(dump, ((BOOTED + 3 * HOUR).timestamp(),) * 2)
    save(boot(CRASHED[:journalled], 0) + later, "n1/journal.txt")
    assert verdicts() == without_a_dump


def test_a_late_line_that_every_boot_logs_does_not_move_a_dump_into_the_running_boot(scan, save):
    slow_boot = [(0, BANNER), (400, link("18", "up"))]
    running = sorted([*slow_boot, (4, f"systemd-journald[412]: {UNCLEAN}")])
    dates = KERN_LOG.removesuffix(DMESG)
    journal = written(dates, slow_boot) + written(dates, running, None, BOOTED + 3 * HOUR)
    save(journal, "n1/journal.txt")
    dump = save("Panic#1 Part1\n" + written("<0>" + DMESG, [*slow_boot[1:], PANIC]), "n1/pstore/dmesg.txt")
    os.utime(dump, ((BOOTED + 3 * HOUR).timestamp(),) * 2)
    assert column(scan("n1", "--json"), "condition", "count") == [("kernel.panic", 1)]


def test_a_dump_is_of_the_only_boot_in_a_journal_if_a_late_line_says_so(scan, save):
    save("Panic#1 Part1\n" + written("<0>" + DMESG, CRASHED[1:]), "n1/pstore/dmesg.txt")
    save(written(SYSLOG, CRASHED[:-1]), "n1/journal.txt")
    assert column(scan("n1", "--json"), "condition", "count") == [("gpu.xid", 1), ("kernel.panic", 1)]


LONG_LINES = {
    "mlx5_core 7c1e:00:02.0: mlx5_function_setup:1130:(pid 21): Firmware over 120000 MS in pre-initializing "
    "state, aborting": "7c1e:00:02.0",
    "EDAC MC2: 1 UE memory read error on CPU_SrcID#1_MC#0_Chan#1_DIMM#0 (channel:1 slot:0 page:0x7031c14 "
    "offset:0x940 grain:32)": "CPU_SrcID#1_MC#0_Chan#1_DIMM#0",
    "LustreError: 167-0: scratch-OST0012-osc-ffff9a4c81d3e000: This client was evicted by scratch-OST0012; "
    "in progress operations using this service will fail.": "scratch-OST0012",
}


@pytest.mark.parametrize("message", LONG_LINES, ids=["mlx5", "EDAC", "Lustre"])
@pytest.mark.parametrize("width", [72, 80, 100])
def test_a_line_is_mended_wherever_it_was_wrapped(scan, save, message, width):
    line = written(SYSLOG + DMESG, [(900, message)]).rstrip()
    by_terminal = "\n".join(line[at : at + width] for at in range(0, len(line), width))
    by_mail = textwrap.fill(line, width, break_on_hyphens=False)
    whole = column(scan(save(line), "--json"), "condition", "summary")
    assert LONG_LINES[message] in whole[0][1]
    for text in (by_terminal, by_mail, textwrap.indent(by_mail, "> ")):
        scanned = scan(save(f"{text}\n{written(SYSLOG + DMESG, [(901, NOISE)])}"), "--json")
        assert column(scanned, "condition", "summary") == whole


def test_a_web_pages_apostrophe_hides_no_fault(scan, save):
    line = (
        "[Mar 02 2026 04:10:30] [ERROR] [tid 38] fabric manager NVIDIA GPU driver interface version "
        "570.158.01 don\u2019t match with driver version 570.133.20. Please update with matching package.\n"
    )
    assert column(scan(save(line), "--json"), "condition") == [("fabric.manager",)]


def test_nor_does_a_word_processors_dash(scan, save):
    log = written(DMESG, [(900, "Kernel panic \N{EN DASH} not syncing: sysrq triggered crash")])
    assert column(scan(save(log), "--json"), "condition") == [("kernel.panic",)]


def test_the_date_of_a_bug_report_is_no_host(scan):
    report = Path(__file__).with_name("host_episodes") / "bug-report-phantom-reboot.log"
    assert column(scan(report, "--node", "other", "--json"), "node", "code") == [("rig-2", 79)]


def test_a_messages_further_lines_are_no_unknown_lines(scan, save):
    assert "no rule knows" not in scan(save(written(DMESG, [(20, UNREACHABLE)], "\n{head}"))).output


@pytest.mark.parametrize(
    "paste",
    [
        f"Message from syslogd@n1 at Mar  2 04:10:07 ...\n kernel:[  900.000001] {LOST}\n",
        f"n1 login: [  900.000001] {LOST}\n",
        f"**[  900.000001] {LOST}**\n",
        f'"{LOST}"\n',
        "It says:\n" + written(DMESG, [(1, NOISE), (900, LOST), (901, NOISE)]).replace("\n", " "),
        f"[    5.000001] a[44]: segfault at 0 ip 7f sp 7f error 4 in libc.so[7f00+10]\nand later:\n{LOST}\n",
    ],
    ids=["wall", "a console", "bold", "quoted", "run together", "after a segfault"],
)
def test_what_people_paste(scan, save, paste):
    assert column(scan(save(paste), "--json"), "node", "code") == [("log.txt", 79)]
