import json
import time

import pytest

from kernwatch.model.mutes import Mute
from kernwatch.model.times import HOUR
from kernwatch.runtime.clock import wall_now
from tests.sinks.events import HOLD_S, event, ids, link, switch
from tests.support.processes import eventually


def hook(receiver, **options):
    return {"type": "webhook", "url": receiver.url} | options


def mute(site, node):
    muted = Mute(nodes=frozenset([node]), until=wall_now() + HOUR, reason="recabling")
    site.writer.mute(muted)
    eventually(lambda: muted in site.feed.view(timeout_s=1).mutes)
    return muted


def test_a_receiver_down_through_an_incident_gets_both_ends_in_order_and_delays_no_other(site, receivers):
    down, well = receivers(), receivers()
    down.answer = 503
    site.run(down=hook(down), well=hook(well))
    site.emit(event("a"), event("a", 2, "resolved"))
    assert ids(well.wait_for(2)) == ["a1", "a2"]
    eventually(lambda: len(down.requests) > 1)
    down.answer = None
    assert ids(down.wait_for(2)) == ["a1", "a2"]
    assert site.dead_letters() == []


def test_a_new_sink_hears_what_is_unresolved_and_history_only_when_asked(site, receivers):
    new, replaying = receivers(), receivers()
    site.emit(event("old", node="n"), event("old", 2, "resolved", node="n"))
    site.emit(event("a", node="n"), event("a", 2, node="n"), event("noise", severity="info", node="n"))
    site.run(new=hook(new), replaying=hook(replaying, replay=True))
    site.emit(event("a", 3, "resolved", node="n"))
    assert ids(new.wait_for(2)) == ["a2", "a3"]
    assert ids(replaying.wait_for(5)) == ["old1", "old2", "a1", "a2", "a3"]


def test_a_new_sink_is_not_misled_by_a_status_that_lags_its_events(fleet, receiver):
    fleet.emit(event("over"))
    fleet.store([event("over", 2, "resolved"), event("fresh")], None)
    fleet.run(hook=hook(receiver))
    fleet.emit(event("fresh", 2, "resolved"))
    assert ids(receiver.wait_for(2)) == ["fresh1", "fresh2"]


def test_after_a_restart_repeats_are_dropped_and_the_resolution_passes_a_narrower_filter(site, receiver):
    site.run(hook=hook(receiver))
    site.emit(event("a"), event("a", 2))
    receiver.wait_for(2)
    site.halt()
    site.emit(event("a"), event("a", 2), event("a", 3, "resolved"), event("a"), link("b", node="gpu-a"))
    site.run(hook=hook(receiver, conditions=["link.*"]))
    assert ids(receiver.wait_for(4)) == ["a1", "a2", "a3", "b1"]


def test_a_muted_opening_outlasts_a_restart_and_is_sent_when_the_mute_ends(site, receiver):
    site.run(hook=hook(receiver))
    site.emit(event("sent", node="n"))
    receiver.wait_for(1)
    muted = mute(site, "n")
    site.emit(event("stays", node="n"), event("passes", node="n"), event("passes", 2, "resolved", node="n"))
    site.emit(event("sent", 2, "resolved", node="n"))
    assert ids(receiver.wait_for(2)) == ["sent1", "sent2"]
    site.run(hook=hook(receiver))
    site.writer.unmute(muted)
    assert ids(receiver.wait_for(3)) == ["sent1", "sent2", "stays1"]


def test_only_a_rejected_payload_is_a_dead_letter(site, receiver):
    receiver.next_answers = [401, 500, (422, {}, f"no such field at {receiver.url}".encode())]
    site.run(hook=hook(receiver))
    site.emit(event("a", node="n"), event("b", node="n"))
    assert ids(receiver.wait_for(1)) == ["b1"]
    [(sink, reason, value)] = site.dead_letters()
    assert (sink, json.loads(value)["id"]) == ("hook", "a1")
    assert "422" in reason
    assert "no such field" in reason
    assert "s3cret" not in reason


def test_a_malformed_event_is_set_aside(fleet, receiver):
    fleet.run(hook=hook(receiver))
    fleet.kafka.produce_all(fleet.kafka.topics.events, [("gpu-a", b"\xff{"), ("gpu-a", None)])
    fleet.kafka.produce(fleet.kafka.topics.status, "gpu-z", b"[]")
    fleet.emit(event("a"))
    assert ids(receiver.wait_for(1)) == ["a1"]
    assert ["malformed" in reason for _, reason, _ in fleet.dead_letters()] == [True, True]


def test_retry_after_is_honoured(local, receiver):
    receiver.next_answers = [(429, {"Retry-After": "1"}, b"")]
    local.run(hook=hook(receiver))
    local.emit(event())
    receiver.wait_for(1)
    assert receiver.requests[1].at - receiver.requests[0].at >= 1


@pytest.mark.parametrize("late", [False, True], ids=["live", "from a backlog"])
def test_a_dead_switch_is_one_page_and_one_resolution(fleet, receivers, late):
    pager, tickets = receivers(), receivers()
    sinks = {"pager": hook(pager, paging=True, hold_s=HOLD_S), "tickets": hook(tickets)}
    members = [f"m{number}" for number in range(32)]
    fleet.run(**sinks)
    if late:
        fleet.emit(event("first"))
        eventually(lambda: pager.events and tickets.events)
        fleet.halt()
    for count, member in enumerate(members, 1):
        fleet.emit(link(member), *([switch(members[:count], count)] if count >= 4 else []))
    fleet.emit(switch(members, 33, "resolved"), *(link(member, 2, "resolved") for member in members))
    fleet.emit(link("alone"))
    if late:
        fleet.run(**sinks)
    eventually(lambda: "alone1" in ids(pager.events))
    paged = [(each["incident"], each["status"]) for each in pager.events if each["incident"] != "first"]
    assert paged == [("switch", "open"), ("switch", "resolved"), ("alone", "open")]
    assert len(tickets.wait_for(95 + late)) == 95 + late


def test_a_held_page_delays_no_fatal_fault_and_outlasts_a_restart(fleet, receiver):
    fleet.run(pager=hook(receiver, paging=True, hold_s=4))
    emitted = time.monotonic()
    fleet.emit(link("link", node="n"), event("gpu", node="n"))
    receiver.wait_for(1)
    fleet.run(pager=hook(receiver, paging=True, hold_s=4))
    assert ids(receiver.wait_for(2)) == ["gpu1", "link1"]
    assert receiver.requests[1].at - emitted >= 4


def test_one_node_alone_holds_nothing(local, receiver):
    local.run(pager=hook(receiver, paging=True, hold_s=600))
    local.emit(link("link"), event("gpu"))
    assert ids(receiver.wait_for(2)) == ["link1", "gpu1"]
