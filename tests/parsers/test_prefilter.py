import json
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernwatch.model.settings.patterns import Pattern
from kernwatch.parsers.messages import Parser
from kernwatch.parsers.prefilter import Prefilter
from kernwatch.parsers.shapes import SHAPES
from tests.parsers.cases import SIGNAL_CASES

PREFILTER = Parser().prefilter
XID = b"NVRM: Xid (PCI:0000:17:00): 79, x"


def spellings(text):
    """Raw, as the most eager JSON encoders write it, and as /dev/kmsg does."""
    eager = json.dumps(text).translate({ord(char): f"\\u{ord(char):04x}" for char in "/<>&'"})
    kmsg = "".join(
        chr(byte) if 32 <= byte < 127 and byte != 92 else f"\\x{byte:02x}" for byte in text.encode()
    )
    return [text.encode(), eager.encode(), kmsg.encode()]


def test_every_signal_is_hit_however_it_is_escaped():
    missed = [data for case in SIGNAL_CASES for data in spellings(case["line"]) if not PREFILTER.hits(data)]
    assert missed == []


def test_every_literal_is_in_a_sample():
    literals = {literal for shape in SHAPES for literal in shape.literals}
    unused = {literal for literal in literals if not any(literal in case["line"] for case in SIGNAL_CASES)}
    assert unused == set()


@pytest.mark.parametrize(
    "noise",
    [
        b"NVRM: nvAssertFailedNoLog: Assertion failed: pEventNotificationList != NULL @ event.c:12",
        b"NVRM: GPU0 _issueRpcAndWait: rpcSendMessage failed",
        b"mlx5_core 0000:18:00.0: Using 56-bit DMA addresses",
        b"IPv6: ADDRCONF(NETDEV_CHANGE): cali12ab: link becomes ready",
        b"eth0: renamed from tmp12ab",
        b"mlx5_core 0000:18:00.0: Using 56-bit DMA addresses\neth0: renamed from tmp12ab",
        b"ata3: SATA link down (SStatus 0 SControl 300)",
    ],
)
def test_everyday_noise_is_not_hit(noise):
    assert not PREFILTER.hits(noise)


@given(st.lists(st.sampled_from([b"", b"noise", XID, XID + XID, b"\xff\0", b"a: Link up\r"])))
def test_lines_are_those_with_a_literal_each_once(rows):
    buffer = b"\n".join(rows)
    found = [buffer[start:end] for start, end in PREFILTER.lines(buffer)]
    assert found == [row for row in rows if b"Xid" in row or b"Link" in row]


@pytest.mark.parametrize("contains", ['said "no way" to /dev/é', "5_core 0000:18"])
def test_a_users_text_is_hit_however_it_is_escaped(contains):
    prefilter = Parser({"mine": Pattern(contains=contains)}).prefilter
    assert all(map(prefilter.hits, spellings(f"mlx{contains}")))


def test_a_pair_that_does_not_match_hides_no_literal_inside_it():
    prefilter = Prefilter([("mlx5_core", ": renamed from "), "5_core 0000"])
    assert prefilter.hits(b"mlx5_core 0000:18:00.0: up")
    assert prefilter.hits(b"mlx5_core 0001:18:00.0 eth1: renamed from eth0")
    assert not prefilter.hits(b"mlx5_core 0001:18:00.0: up")


def test_threads_can_share_a_prefilter():
    with ThreadPoolExecutor(4) as pool:
        searches = pool.map(Prefilter(["Xid"]).search, [b"an Xid\n" * 2000] * 16)
        assert {len(found.hits) for found in searches} == {2000}
