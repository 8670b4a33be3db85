import time

import pytest

from kernwatch.model.events import NodeStatus
from kernwatch.model.mutes import Mute
from kernwatch.model.times import HOUR
from kernwatch.runtime.clock import wall_now
from tests.sinks.events import HOLD_S, event, link, switch
from tests.support.processes import eventually


def alerts(*replicas, **options):
    """Unless `resend_s` is given, an alert outlasts the test, so only kernwatch can have ended it."""
    return {
        "type": "alertmanager",
        "url": ", ".join(each.url for each in replicas),
        "resend_s": 3600,
    } | options


def test_an_alert_outlives_its_own_end_and_a_restart_of_alertmanager(local, alertmanager):
    local.run(am=alerts(alertmanager, resend_s=0.3))
    local.emit(event())
    [first] = eventually(alertmanager.alerts)
    time.sleep(1.5)
    assert eventually(alertmanager.alerts)[0]["endsAt"] > first["endsAt"]
    alertmanager.stop()
    local.emit(event("b"))
    alertmanager.start()
    eventually(lambda: alertmanager.firing() == ["a", "b"])


def test_what_changed_during_a_restart_ends_the_old_alerts(site, alertmanager):
    site.run(am=alerts(alertmanager))
    site.emit(event("worse", severity="warning"), event("over"), event("noise", severity="info"))
    eventually(lambda: alertmanager.firing() == ["over", "worse"])
    site.halt()
    site.emit(event("worse", 2), event("over", 2, "resolved"))
    site.run(am=alerts(alertmanager, conditions=["link.*"]))
    eventually(lambda: alertmanager.firing() == ["worse"] and alertmanager.firing("severity") == ["fatal"])


def test_the_old_alert_ends_in_the_request_that_starts_the_new(local, receiver):
    local.run(am=alerts(receiver))
    local.emit(event("a", condition="pcie.error"))
    receiver.wait_for(1)
    local.emit(event("a", 2))
    eventually(lambda: len(receiver.events[-1]) == 2)
    old, new = receiver.events[-1]
    assert (old["labels"]["alertname"], new["labels"]["alertname"]) == ("pcie.error", "gpu.xid")
    assert old["endsAt"] < new["endsAt"]


def test_every_replica_gets_the_alert_and_a_dead_one_delays_no_other(local, alertmanagers):
    dead, well = alertmanagers(), alertmanagers()
    dead.stop()
    local.run(am=alerts(dead, well))
    local.emit(event("a"), event("b"))
    eventually(lambda: well.firing() == ["a", "b"])
    local.emit(event("a", 2, "resolved"))
    eventually(lambda: well.firing() == ["b"])
    dead.start()
    eventually(lambda: dead.firing() == ["b"])


@pytest.mark.parametrize("first_seen", [None, "2999-01-01T00:00:00.000000Z"])
def test_odd_labels_and_clocks_are_accepted(local, alertmanager, first_seen):
    labels = {"topology.kubernetes.io/zone": "é <b>", "9th": "x", "": "y", "severity": "mine", "empty": ""}
    local.run(am=alerts(alertmanager))
    local.emit(event(node="$(id)\n", labels=labels, first_seen=first_seen))
    [alert] = eventually(alertmanager.alerts)
    assert alert["labels"] == {
        "alertname": "gpu.xid",
        "source": "kernwatch",
        "incident": "a",
        "condition": "gpu.xid",
        "severity": "fatal",
        "node": "$(id)\\n",
        "topology_kubernetes_io_zone": "é <b>",
        "_9th": "x",
        "_": "y",
    }
    local.emit(event("a", 2, "resolved", node="$(id)\n"))
    eventually(lambda: not alertmanager.alerts())


def test_a_mute_stops_new_alerts_and_ends_none(local, alertmanager):
    local.run(am=alerts(alertmanager))
    local.emit(event("before"))
    eventually(alertmanager.alerts)
    mute = Mute(labels={"rack": "r12"}, until=wall_now() + HOUR)
    local.writer.mute(mute)
    local.emit(event("muted"), event("elsewhere", labels={}))
    eventually(lambda: alertmanager.firing() == ["before", "elsewhere"])
    local.writer.unmute(mute)
    eventually(lambda: alertmanager.firing() == ["before", "elsewhere", "muted"])


def test_an_incident_that_returns_to_the_status_fires_again(local, alertmanager):
    local.run(am=alerts(alertmanager))
    for incidents in ([event()], [], [event()]):
        local.store([], NodeStatus(node="gpu-a", incidents=incidents))
        eventually(lambda: len(alertmanager.alerts()) == len(incidents))  # noqa: B023
    assert alertmanager.firing() == ["a"]


def test_a_dead_switch_is_one_alert(fleet, receiver):
    members = [f"m{number}" for number in range(32)]
    fleet.run(am=alerts(receiver, hold_s=HOLD_S))
    fleet.emit(*map(link, members), switch(members), link("alone"))

    def alerted():
        return {alert["labels"]["incident"] for request in receiver.events for alert in request}

    eventually(lambda: "alone" in alerted())
    fleet.emit(
        switch(members, 2, "resolved"), *(link(member, 2, "resolved") for member in members), link("last")
    )
    eventually(lambda: "last" in alerted())
    assert alerted() == {"switch", "alone", "last"}
