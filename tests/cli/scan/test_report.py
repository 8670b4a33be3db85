"""What `scan` says, of one node and of a fleet."""

import io
import os
import pty
import sys

import pytest

from kernwatch.model import limits
from kernwatch.model.events import EVENT
from kernwatch.model.settings.root import Settings
from kernwatch.operations.scan import judge_files
from kernwatch.runtime import progress
from tests.cli.scan.story import BANNER, DMESG, KERN_LOG, LOST, NOISE, UUID, link, written


def fleet_log(hosts, story):
    return "".join(
        written(KERN_LOG.replace("n1", f"gpu-{n:02}"), [line]) for line in story for n in range(hosts)
    )


def test_a_clean_log_gets_one_line(scan, save):
    scanned = scan(save(written(DMESG, [(1, NOISE), (9, link("18", "up"))])))
    assert (scanned.exit_code, scanned.output) == (0, "No faults in 2 lines.\n")


def test_the_worst_comes_first_with_its_device_time_next_step_and_evidence(scan, save):
    scanned = scan(save(written(KERN_LOG)))
    parts = scanned.output.split("\n\n")
    assert scanned.exit_code == 1
    assert [part.split()[0] for part in parts] == ["5", *["FATAL"] * 3, *["WARNING"] * 2, "Read"]
    for fact in ("n1: GPU 0000:9b:00.0 fell off", UUID, "2025-12-31 23:56:40", "Drain the node", LOST):
        assert fact in parts[2]
    assert parts[-1] == "Read 21 lines. Times are UTC.\n"


def test_a_log_with_only_stamps_is_timed_from_boot(scan, save):
    output = scan(save(written(DMESG, [(5012.7, LOST)]))).output
    assert "5012 s after boot" in output
    assert "times count from boot" in output


@pytest.mark.parametrize(
    "fault",
    [
        [link("18", "down")],
        [link("18", state) for state in ["down", "up"] * 4],
        ["nfs: server 10.0.0.5 not responding, still trying"],
        [LOST] * 3,
    ],
)
def test_a_fault_is_timed_from_its_first_line_and_not_from_when_it_became_a_ticket(scan, save, fault):
    story = [
        (500, link("18", "up")),
        *((1000 + 100 * at, text) for at, text in enumerate(fault)),
        (2000, NOISE),
    ]
    assert "When    1000 s after boot" in scan(save(written(DMESG, story))).output


def test_after_a_reboot_the_next_step_waits_for_the_fault_to_return(scan, save):
    log = written(DMESG, [(100, LOST)]) + written(DMESG, [(0, BANNER), (20, NOISE)])
    assert "Do      Nothing, unless it returns. Then: Drain the node and reboot it." in scan(save(log)).output


def test_an_applications_fault_is_listed_and_needs_no_attention(scan, save):
    scanned = scan(save(written(DMESG, [(900, "NVRM: Xid (PCI:0000:19:00): 13, Graphics Exception")])))
    assert (scanned.exit_code, scanned.output[:24]) == (0, "Nothing needs attention.")
    assert "(Xid 13)" in scanned.output


def test_a_log_that_ends_while_a_fault_is_being_timed_gets_no_all_clear(scan, save):
    away, back = (900, "nfs: server nas1 not responding, still trying"), (920, "nfs: server nas1 OK")
    log = save(written(KERN_LOG, [away, (910, NOISE)]))
    scanned = scan(log)
    assert scanned.output.startswith("Unknown: the log ends too soon to judge 1 fault.")
    assert "too soon to judge: n1: NFS server nas1 is not answering." in scanned.output
    assert "no ticket needed" not in scanned.output
    assert (scanned.exit_code, scan(log, "--json").exit_code) == (2, 2)
    for then, status in ((back, 0), ((990, NOISE), 1), ((901, LOST), 1)):
        assert scan(save(written(KERN_LOG, [away, then]))).exit_code == status


def test_a_line_that_user_space_wrote_to_kmsg_is_a_drill(scan, save):
    scanned = scan(save(f"12,7,900000000,-;{LOST}\n"))
    assert scanned.exit_code == 0
    assert "(drill)" in scanned.output


def test_json_rows_are_events_and_follow_the_settings(scan, save):
    save('[rules.xid.79]\nseverity = "warning"\n[rules.patterns.cni]\ncontains = "cni0: port"\n', "k.toml")
    save("node;rack\nN1;r12\n", "nodes.csv")
    log = save(written(KERN_LOG, [(900, LOST), (901, NOISE)]))
    output = scan(log, "--json", "--config", "k.toml", "--inventory", "nodes.csv").output
    events = [EVENT.decode(row.encode()) for row in output.splitlines()]
    assert [(event.condition, event.severity, event.labels) for event in events] == [
        ("gpu.xid", "warning", {"rack": "r12"}),
        ("custom.cni", "warning", {"rack": "r12"}),
    ]


def test_32_hosts_that_lose_a_link_in_one_second_are_one_fleet_incident(scan, save):
    log = save(fleet_log(32, [(900, link("18", "down")), (1000, NOISE)]))
    fleet, *members = scan(log, "--json").tickets
    assert (fleet["condition"], fleet["count"]) == ("fleet.link", 32)
    assert {each["incident"] for each in fleet["members"]} == {each["incident"] for each in members}
    report = scan(log).output
    assert report.startswith("1 incident needs attention.\n\nWARNING   fleet: Links dropped on 32 nodes")
    assert report.count("WARNING") == 1


def test_a_fleet_incident_stands_for_more_members_than_it_lists(scan, save, monkeypatch):
    monkeypatch.setattr(limits, "MEMBERS", 9)
    log = save(fleet_log(12, [(900, link("18", "down")), (1000, link("18", "up")), (9000, NOISE)]))
    assert scan(log).output.startswith("Nothing needs attention; 1 had resolved")


def test_the_inventory_names_the_switch(scan, save):
    save("node,switch\n" + "".join(f"gpu-{n:02},leaf-7\n" for n in range(5)), "nodes.csv")
    log = save(fleet_log(5, [(900, link("18", "down")), (1000, link("18", "up"))]))
    assert "on 5 nodes behind switch leaf-7" in scan(log, "--inventory", "nodes.csv").output


def test_a_storm_of_identical_xids_is_one_incident_and_an_event_for_each_power_of_ten(save):
    """`make bench` takes a storm to millions of lines, and checks its count."""
    line = "NVRM: Xid (PCI:0000:3b:00): 95, pid=7, name=a, Uncontained: LTC TAG. RST: Yes, D-RST: No\n"
    verdicts, _ = judge_files([save(f"Mar  2 04:10:07 n1 kernel: {line}" * 54_321)], Settings())
    assert [(each.code, each.count) for each in verdicts.incidents] == [(95, 54_321)]
    assert [each.count for each in verdicts.events] == [1, 10, 100, 1000, 10_000]


def test_progress_shows_on_a_terminal_and_is_wiped(save, monkeypatch):
    log, (screen, terminal) = save(written(DMESG)), pty.openpty()
    monkeypatch.setattr(progress, "QUIET_S", 0)
    with io.FileIO(screen) as shown, os.fdopen(terminal, "w") as stderr:
        monkeypatch.setattr(sys, "stderr", stderr)
        judge_files([log], Settings())
        print("end", file=stderr, flush=True)
        output = shown.readline()
    assert output.startswith(b"\rRead 21 lines")
    assert output.endswith(b"\r\x1b[Kend\r\n")


def test_a_report_counts_jobs_faults_past_those_that_it_could_show_and_json_lists_them_all(
    scan, save, monkeypatch
):
    monkeypatch.setattr("kernwatch.operations.scan.JOB_LINES_JUDGED", 2)
    killed = "Memory cgroup out of memory: Killed process 556 (python3) total-vm:218568kB"
    log = save(fleet_log(5, [(900, killed)]) + written(KERN_LOG, [(900, killed), (901, LOST)]))
    report = scan(log).output
    assert report.startswith("1 incident needs attention.")
    assert (report.count("passed its memory limit"), "fill 3 further lines" in report) == (3, True)
    assert len(scan(log, "--json").rows) == 7
