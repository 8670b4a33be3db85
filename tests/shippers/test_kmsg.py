"""Following kmsg records in files, FIFOs and a character device."""

import errno
import os
import time

import pytest

from kernwatch.model import limits
from kernwatch.model.times import SECOND, from_rfc3339, micros
from kernwatch.shippers.clocks import this_boot
from tests.shippers.node import Node, Shipped, append, record
from tests.support.journal import kernel
from tests.support.timeline import link, xid


@pytest.fixture
def from_device(tmp_path, kmsg_device):
    return Node(tmp_path / "state", kmsg=kmsg_device.path)


def test_a_restart_reads_past_what_was_sent(from_kmsg, kmsg):
    append(kmsg, record(7, 100, "one"), record(8, 101, "two"))
    first = from_kmsg.ship()
    assert (first.texts, first.gaps) == (["one", "two"], [])
    assert from_kmsg.ship().texts == []
    append(kmsg, record(9, 102, "three"))
    last = from_kmsg.ship()
    assert (last.texts, last.gaps) == (["three"], [])


def test_a_file_that_an_editor_saved_is_read(from_kmsg, kmsg):
    records = record(1, 100, "the\N{NO-BREAK SPACE}first") + record(2, 101, "the \x1b[31msecond\x1b[0m")
    kmsg.write_bytes(records.replace("\n", "\r").encode("utf-8-sig"))
    assert from_kmsg.ship().texts == ["the first", "the second"]


@pytest.mark.parametrize(("first_seq", "lost"), [(0, []), (40, [40])])
def test_after_a_reboot_the_whole_buffer_is_owed(from_kmsg, kmsg, first_seq, lost):
    append(kmsg, record(500, 100, "old"))
    from_kmsg.ship()
    from_kmsg.checkpoint.write_text(from_kmsg.checkpoint.read_text().replace(this_boot(), "earlier"))
    kmsg.write_text(record(first_seq, 1, "new"))
    shipped = from_kmsg.ship()
    assert (shipped.texts, [gap["lost"] for gap in shipped.gaps]) == (["new"], lost)


def test_an_overrun_while_stopped_is_one_gap_however_often_it_is_sent(from_kmsg, kmsg):
    append(kmsg, record(1, 100, "sent"))
    first = from_kmsg.ship()
    kmsg.write_text(record(1002, 200, "oldest survivor"))
    second = from_kmsg.ship()

    [event] = Shipped(first + second + second).events
    assert (event.condition, event.count) == ("node.log_gap", 1)
    assert event.evidence == ["the kernel's buffer overran (1000 lines)"]
    assert second.texts == ["oldest survivor"]


def test_an_overrun_while_reading_is_a_gap(from_device, kmsg_device, monkeypatch):
    real_read = os.read

    def read(descriptor, size):
        if (data := real_read(descriptor, size)) == b"overrun":
            kmsg_device.write(record(12, 101, "oldest survivor"))
            raise OSError(errno.EPIPE, "as the device answers, once")
        return data

    monkeypatch.setattr(os, "read", read)
    with from_device.following() as shipped:
        kmsg_device.write(record(1, 100, "sent"))
        shipped.wait_for("sent")
        kmsg_device.write("overrun")
        shipped.wait_for("oldest survivor")
    assert [gap["lost"] for gap in shipped.gaps] == [10]


@pytest.mark.parametrize("drift_s", [-30, 36_000])
def test_a_fresh_line_is_dated_by_the_present_clock_whatever_its_stamp(from_device, kmsg_device, drift_s):
    """node-problem-detector 479, on the device."""
    kmsg_device.write(record(0, 1, "Linux version"))
    with from_device.following() as shipped:
        shipped.wait_for("Linux version")
        before = time.time()
        shipped.wait_for_heartbeats()  # a line is dated no earlier than the last read that found none
        kmsg_device.write(record(1, time.monotonic() + drift_s, xid("9b", 79)))
        shipped.wait_for(xid("9b", 79))
    [event] = shipped.events
    assert micros(before) - 2 * SECOND < from_rfc3339(event.time) < micros(time.time()) + SECOND


def test_a_line_from_user_space_is_synthetic(from_kmsg, kmsg):
    append(kmsg, record(1, 100, xid("1b", 79), priority=4), record(2, 101, xid("2b", 79), priority=8 + 4))
    assert [event.synthetic for event in from_kmsg.ship().events] == [False, True]


def test_records_are_unescaped_and_cut_to_the_limit(from_kmsg, kmsg):
    append(
        kmsg,
        "6,1,100,-,caller=T1;a\\x09tab; caf\\xc3\\xa9 \\x5cx41\n SUBSYSTEM=pci\n DEVICE=+pci:0000:9b:00.0\n",
        "6,2,200,c;saved on Windows\r\n\n",
        record(3, 1, "x" * 300_000),
        record(4, 2, "last"),
    )
    shipped = from_kmsg.ship()
    assert shipped.texts == ["a\ttab; café \\x41", "saved on Windows", "x" * limits.LINE_CHARS, "last"]
    assert shipped.gaps == []


def test_a_file_may_be_written_in_pieces_replaced_or_emptied(from_kmsg, kmsg):
    with from_kmsg.following() as shipped:
        append(kmsg, record(1, 100, "in two pieces")[:-5])
        shipped.wait_for_heartbeats()
        append(kmsg, "eces\n")
        shipped.wait_for("in two pieces")
        kmsg.rename(kmsg.with_suffix(".1"))
        append(kmsg, record(2, 101, "in a new file"))
        shipped.wait_for("in a new file")
        kmsg.write_text(record(3, 102, "short"))
        shipped.wait_for("short")
    assert (shipped.texts, shipped.gaps) == (["in two pieces", "in a new file", "short"], [])


def test_a_long_file_is_dated_by_its_last_line(from_kmsg, kmsg):
    append(kmsg, *(record(n, n, "x" * 500) for n in range(1001)))
    os.utime(kmsg, (5000, 5000))
    assert {line["wall"] - line.get("mono", 0) for line in from_kmsg.ship().lines} == {4000 * SECOND}


def test_a_fifo_may_change_writers(from_kmsg, kmsg):
    kmsg.unlink()
    os.mkfifo(kmsg)
    with from_kmsg.following() as shipped:
        for n in range(2):
            append(kmsg, record(n, 100 + n, f"writer {n}"))
            shipped.wait_for(f"writer {n}")
    assert shipped.texts == ["writer 0", "writer 1"]


def test_a_text_log_is_pointed_to_scan(from_kmsg, kmsg, caplog):
    append(kmsg, f"[  100.000000] {xid('9b', 79)}\n")
    assert from_kmsg.ship().texts == []
    assert caplog.text.count("`scan` reads text logs") == 1


@pytest.mark.parametrize(("other", "warnings"), [("[ 6.0] typed\n", 1), (" DEVICE=+pci:0000:9b:00.0\n\n", 0)])
def test_a_line_of_another_form_among_records_is_pointed_out(from_kmsg, kmsg, caplog, other, warnings):
    append(kmsg, record(1, 100, "before") + other + record(2, 101, "after"))
    assert from_kmsg.ship().texts == ["before", "after"]
    assert caplog.text.count("no kmsg records") == warnings


@pytest.mark.parametrize("order", [1, -1], ids=["journal to kmsg", "kmsg to journal"])
def test_a_switch_of_source_within_a_boot_changes_no_id(from_journal, from_kmsg, journal, kmsg, order):
    texts = [xid("9b", 79), *(link(state) for state in ["down", "up"] * 3), xid("3b", 48, "a\tb ")]

    def log(numbers):
        # journald receives a line a little after its stamp, and drops the space at its end.
        journal.append(
            [kernel(texts[n].strip(), 10.3 + n, stamp_s=10 + n, boot=this_boot()) for n in numbers]
        )
        append(kmsg, *(record(n, 10 + n, texts[n].replace("\t", "\\x09")) for n in numbers))

    def ids(shipped):
        return [(event.id, event.incident, event.count) for event in shipped.events if event.status == "open"]

    texts.insert(0, link("up"))
    first, second = [from_journal, from_kmsg][::order]
    log(range(2))
    before = first.ship()
    log(range(2, len(texts)))
    switched = Shipped(before + second.ship())
    first.checkpoint.unlink()

    assert len(ids(switched)) >= 3
    assert ids(switched) == ids(first.ship())
