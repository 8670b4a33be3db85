"""A large file is searched by a second process. The result must be that of one process alone."""

import errno
import os
import stat
import sys
from itertools import count
from pathlib import Path

import pytest

from kernwatch.parsers.logfiles import blocks, files, saved_logs, search_ahead
from kernwatch.parsers.logfiles.runs import RunSplitter
from kernwatch.parsers.prefilter import Prefilter
from tests.cli.scan.test_forms import FORMS, SAVINGS

NOISE = "[ 9000.000001] docker0: port 1(veth12) entered blocking state\n"
TROUBLE = "[ 9000.000002] widget 0000:01:00.0: calibration failed\n<3>[ 9000.000003] widget is unhappy\n"
LOG = FORMS["dmesg"] + (NOISE * 3 + TROUBLE) * 200


@pytest.fixture
def results(scan, monkeypatch):
    """Scans a file as a small and as a large one. Also says what share of the searching this process did."""
    searches = []
    search = Prefilter.search
    monkeypatch.setattr(Prefilter, "search", lambda *given: searches.append(1) or search(*given))
    monkeypatch.setattr(blocks, "CONTEXT_BYTES", 400)
    monkeypatch.setattr(blocks, "PASTE_BYTES", 0)
    for module in (blocks, files):
        monkeypatch.setattr(module, "CHUNK_BYTES", 500)

    def outputs(log, large_bytes):
        searches.clear()
        monkeypatch.setattr(saved_logs, "LARGE_BYTES", large_bytes)
        return [scan(log, *flags).output for flags in ([], ["--signals"])], len(searches)

    def results(log, piece_bytes=701):
        monkeypatch.setattr(search_ahead, "CHUNK_BYTES", piece_bytes)
        (small, every), (large, own) = outputs(log, 1 << 60), outputs(log, 0)
        assert large == small
        assert "4 incidents need attention; 1 had resolved" in large[0]
        return large[0], own / every

    return results


@pytest.mark.parametrize("piece_bytes", [333, 701, 100_000])
def test_the_second_process_finds_the_same_lines(results, save, piece_bytes):
    report, share = results(save(LOG), piece_bytes)
    assert "200  widget 0000:01:00.0: calibration failed" in report
    assert "200  widget is unhappy" in report
    assert share < 0.05


@pytest.mark.parametrize("saving", ["CRLF", "CR", "a byte-order mark", "colour", "gzip in pieces"])
def test_however_the_file_was_saved(results, save, saving):
    results(save(SAVINGS[saving](LOG)))


@pytest.mark.parametrize("oddity", ["\0" * 50, "\x1b[31m", "it\u2019s\n", "x" * 2000 + "\n"])
def test_after_bytes_that_the_second_process_cannot_follow_the_first_searches(results, save, oddity):
    _, share = results(save("[ 1.000001] docker0: port 1 is fine\n" * 300 + oddity + LOG))
    assert 0.5 < share < 1


def test_a_second_process_that_dies_loses_nothing(results, save, monkeypatch):
    pread = os.pread
    monkeypatch.setattr(
        os, "pread", lambda file, size, at: pread(file, size, at) if at < 700 else os._exit(1)
    )
    assert results(save(LOG))[1] > 0.9


def test_a_limit_on_processes_loses_nothing(results, save, monkeypatch):
    def refuse():
        raise OSError(errno.EAGAIN, "Resource temporarily unavailable")

    monkeypatch.setattr(os, "fork", refuse)
    assert results(save(LOG))[1] == 1


def test_a_file_that_is_written_anew_meanwhile_is_searched_as_it_is_read(results, save, scan, monkeypatch):
    take, quiet = RunSplitter.take, NOISE * 1000

    def take_and_rewrite(*given):
        take(*given)
        save(quiet[: 500 * len(NOISE)] + LOG)

    monkeypatch.setattr(RunSplitter, "take", take_and_rewrite)
    monkeypatch.setattr(saved_logs, "LARGE_BYTES", 0)
    assert "4 incidents need attention; 1 had resolved" in scan(save(quiet)).output


def open_for_reading():
    with os.scandir("/proc/self/fd") as links:
        return sum(bool(link.stat(follow_symlinks=False).st_mode & stat.S_IRUSR) for link in links)


def test_an_interrupt_at_any_line_closes_the_pipe_before_the_wait(save, monkeypatch):
    """Otherwise each process would wait for the other for ever, once the pipe was full."""
    parent, waitpid, open_at_wait = os.getpid(), os.waitpid, []

    def wait(*given):
        open_at_wait.append(open_for_reading())
        return waitpid(*given)

    def interrupt(frame, event, _):
        if frame.f_code is not search_ahead.searched_ahead.__code__ or os.getpid() != parent:
            return None
        if event == "line" and frame.f_locals.get("child") and next(lines) == chosen:
            raise KeyboardInterrupt
        return interrupt

    monkeypatch.setattr(os, "waitpid", wait)
    with Path(save(LOG)).open("rb") as file:
        open_before, tracer = open_for_reading(), sys.gettrace()
        for chosen in count():  # noqa: B007
            lines = count()
            searched = search_ahead.searched_ahead(blocks.Blocks([b"x"]), file.fileno(), Prefilter(["Xid"]))
            sys.settrace(interrupt)
            try:
                next(searched)
            except KeyboardInterrupt:
                continue
            finally:
                sys.settrace(tracer)
            searched.close()
            break
    assert chosen > 0
    assert open_at_wait == [open_before] * (chosen + 1)
