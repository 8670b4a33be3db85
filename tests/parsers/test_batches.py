import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernwatch.model import limits
from kernwatch.model.batches import Forget, Gap, Header, Line, Resolve, Silence, encode_batch
from kernwatch.model.errors import BadRecord, NewerFormat
from kernwatch.model.settings.patterns import Pattern
from kernwatch.model.signals import Signal
from kernwatch.parsers.batches import BatchReader
from kernwatch.parsers.messages import Parser
from tests.parsers.cases import CASES, line_of

READER = BatchReader()
HEADER = Header(v=1, node="n1", boot="b1")
XID = Line(text="NVRM: Xid (PCI:0000:17:00): 79, GPU has fallen off the bus.", mono=5)
RECORD = encode_batch(HEADER, [XID])
GAP = Gap(mono=1, position="7", reason="Link down")


def test_reading_raw_bytes_finds_what_parsing_every_line_does():
    lines = [line_of(case) for case in CASES]
    parsed = READER.read(encode_batch(HEADER, lines))
    assert parsed.items == [signal for signal in map(Parser().parse, lines) if signal]
    assert (parsed.header, parsed.lines, parsed.errors) == (HEADER, len(lines), [])


def test_other_items_keep_their_place_among_signals():
    items = [GAP, XID, Resolve(wall=1, incidents=["a"]), XID, Silence(wall=2), Forget(wall=3)]
    parsed = READER.read(encode_batch(HEADER, items))
    assert [item.line if isinstance(item, Signal) else item for item in parsed.items] == items


def test_a_heartbeat_has_no_items_with_or_without_its_line_feed():
    assert READER.read(encode_batch(HEADER)) == READER.read(encode_batch(HEADER).strip())
    assert READER.read(encode_batch(HEADER)).items == []


def test_driver_lines_that_no_pattern_knew_are_counted():
    texts = ["NVRM: nvAssertFailed", "mlx5_core 0000:18:00.0: hello", "NVRM: GPU is lost", "audit: NVRM: x"]
    parsed = READER.read(encode_batch(HEADER, [XID, *(Line(text=text, mono=0) for text in texts)]))
    assert (parsed.lines, parsed.unknown) == (5, 3)


@pytest.mark.parametrize("ending", [b"\n", b""])
def test_a_driver_line_counts_in_its_own_case_and_in_the_last_row(ending):
    lines = [Line(text=text, mono=0) for text in ("nvrm: x", "MLX5_CORE x", "Nvrm: x", "NVRM: x")]
    assert READER.read(encode_batch(HEADER, lines).strip() + ending).unknown == 1


def test_another_encoders_spacing_and_order_are_read():
    row = json.dumps({"mono": 5, "text": XID.text, "kind": "line"}).encode()
    parsed = READER.read(encode_batch(HEADER) + b"\r\n" + row + b"\r\n\n")
    assert ([item.line for item in parsed.items], parsed.lines, parsed.errors) == ([XID], 1, [])


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        (b'{"kind":"postcard"}', "postcard"),
        (b'{"kind":"line","text":"NVRM: Xid \xff","mono":1}', "UTF-8"),
        (b'{"kind":"line","text":"NVRM: Xid","mono":-1}', "mono"),
        (b'{"kind":"line","text":"NVRM: Xid","x":' + b"[" * 100_000, "row 2"),
        (b'{"kind":"forget","wall":1,"x":' + b"[" * 40 + b"]" * 40 + b"}", "nested"),
    ],
    ids=range(5),
)
def test_a_bad_row_is_named_and_the_good_ones_are_kept(row, reason):
    parsed = READER.read(RECORD.replace(b"\n", b"\n" + row + b"\n", 1))
    [error] = parsed.errors
    assert error.startswith("row 2: ")
    assert reason in error
    assert [item.code for item in parsed.items] == [79]


def test_a_flood_of_bad_rows_costs_no_good_one():
    parsed = READER.read(RECORD.replace(b"\n", b"\n" + b"x\n" * 400_000, 1))
    assert [item.code for item in parsed.items] == [79]
    assert len(parsed.errors) < 200


def test_brackets_in_text_are_not_nesting():
    gap = Gap(mono=1, position='"[' * 50, reason="{" * 100)
    assert READER.read(encode_batch(HEADER, [gap])).items == [gap]


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (None, "empty"),
        (b"", "empty"),
        (b"hello", "malformed"),
        (b'{"node":"n1"}', "no format version"),
        (b'{"v":1}', "node"),
        (b"[" * 100_000, "nested"),
        (RECORD + b" " * limits.RECORD_BYTES, "over the limit"),
    ],
    ids=range(7),
)
def test_a_useless_record_is_refused(record, reason):
    with pytest.raises(BadRecord, match=reason):
        READER.read(record)


def test_a_newer_record_is_refused_as_such():
    with pytest.raises(NewerFormat):
        READER.read(b'{"v":2,"host":[]}\n')


@given(st.integers(0, len(RECORD)), st.binary())
def test_damage_invents_no_signal(at, noise):
    with suppress(BadRecord, NewerFormat):
        assert len(READER.read(RECORD[:at] + noise + RECORD[at:]).items) <= 1


@pytest.mark.parametrize("extra", [b"", b'{"kind":"line","text":7}\n', b'{"kind":"silence","wall":1}\n'])
def test_a_storm_is_read_like_any_other_batch(monkeypatch, extra):
    texts = [f"NVRM: Xid (PCI:0000:3b:00): 45, pid={pid}, name=a, Ch 1" for pid in range(200)]
    lines = [Line(text=text, mono=1) for text in [*texts, "NVRM: something new", "eth0: hello"]]
    record = encode_batch(Header(v=1, node="n1", boot="b"), lines) + extra
    parsed = BatchReader().read(record)
    monkeypatch.setattr(BatchReader, "_is_storm", lambda *_: False)
    assert parsed == BatchReader().read(record)
    assert ([each.pid for each in parsed.items[:200]], parsed.unknown) == (list(range(200)), 1)


@pytest.mark.parametrize(
    "text",
    [
        "NVRM: Xid (PCI:0000:3b:00): 4{few}, pid={n}, name=a, Ch 1 caused by previous Xid 14{few}",
        "Out of memory: Killed process {n} (a{n}) total-vm:{n}kB",
        "Memory cgroup out of memory: Killed process {n} (a) total-vm:{n}kB",
        "EDAC MC0: 1 CE on DIMM_B{few} (channel:1 slot:0 page:0x{n:x} offset:0x{n:x})",
        "EDAC MC0: {few} CE on unknown memory (node:0 card:0 module:{few} rank:0 page:0x{n:x})",
    ],
)
@pytest.mark.parametrize("patterns", [{}, {"mine": Pattern(contains="total-vm:", regex=r"vm:(?<part>\d+)")}])
def test_lines_that_share_a_reading_get_what_their_own_would_be(text, patterns):
    lines = [Line(text=text.format(n=n, few=n % 3 + 3), mono=n) for n in range(200)]
    parsed = BatchReader(patterns).read(encode_batch(Header(v=1, node="n1", boot="b"), lines))
    assert parsed.items == list(map(Parser(patterns).parse, lines))
