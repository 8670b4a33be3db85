"""Events for the sinks' tests."""

from kernwatch.model.devices import Device
from kernwatch.model.events import FLEET, Event, Member

TIME = "2026-03-02T04:10:07.120000Z"
HOLD_S = 8  # long enough to emit a switch and all its members, one ack at a time, on a busy machine


def event(incident="a", revision=1, status="open", **fields):
    """By default, a lost GPU on a node named after the incident."""
    defaults = {
        "condition": "gpu.xid",
        "severity": "fatal",
        "action": "reboot_node",
        "summary": "GPU 3 fell off the PCIe bus (Xid 79)",
        "node": f"gpu-{incident}",
        "labels": {"rack": "r12"},
        "device": Device(pci="0000:9b:00.0", serial="1650000000001"),
        "code": 79,
        "time": TIME,
        "first_seen": TIME,
        "evidence": ["NVRM: Xid (PCI:0000:9b:00): 79, pid=0, GPU has fallen off the bus."],
    }
    return Event(
        id=f"{incident}{revision}", incident=incident, revision=revision, status=status, **(defaults | fields)
    )


def link(incident, revision=1, status="open", **fields):
    defaults = {"condition": "link.down", "severity": "warning", "action": "inspect_link", "code": None}
    return event(incident, revision, status, **(defaults | {"summary": "ib0 is down"} | fields))


def switch(members, revision=1, status="open", condition="fleet.link", **fields):
    return link(
        "switch",
        revision,
        status,
        condition=condition,
        node=FLEET,
        count=len(members),
        members=[Member(f"gpu-{incident}", incident) for incident in members],
        **fields,
    )


def ids(events):
    return [each["id"] if isinstance(each, dict) else each.id for each in events]
