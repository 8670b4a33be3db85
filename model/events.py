"""Events and node status: the two public outputs. Fields may be added, never changed."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from kernwatch.model.batches import Ack, Forget, Maintenance, Resolve
from kernwatch.model.devices import Device
from kernwatch.model.formats import Format
from kernwatch.model.jobs import Job
from kernwatch.model.text import printable
from kernwatch.model.times import to_rfc3339
from kernwatch.model.verdicts import Action, Severity, Status, Verdict

SCHEMA = 1
FLEET = "*"  # the `node` of what spans nodes; no host can have this name

Presence = Literal["live", "silent", "left"]
OrderKind = Literal["ack", "resolve", "forget", "maintenance"]
_ORDER_KINDS: dict[type, OrderKind] = {
    Ack: "ack",
    Resolve: "resolve",
    Forget: "forget",
    Maintenance: "maintenance",
}


class Member(Struct, frozen=True):
    """A node caught up in a fleet incident, with its own incident if it has one."""

    node: str
    incident: str | None = None


class Order(Struct, frozen=True, omit_defaults=True):
    """What an operator did about an incident. `by` is the caller's own word."""

    kind: OrderKind
    by: str
    reason: str
    time: str
    ends: Annotated[bool, Meta(description="It ended the maintenance.")] = False


class LastCheck(Struct, frozen=True, kw_only=True):
    """The latest `check` that a node has reported in its present boot."""

    time: str
    passed: bool
    reason: str = ""  # why it did not pass
    unrepaired: list[str] = []  # the incidents that were open then or since, of which it proves nothing


class Event(Struct, frozen=True, kw_only=True):
    """A snapshot of an incident, sent when it changes."""

    schema: Annotated[int, Meta(description="The version of this format.")] = SCHEMA
    id: Annotated[str, Meta(description="A repeated delivery has the same id and content.")]
    incident: Annotated[str, Meta(description="The same in every event of one fault.")]
    revision: Annotated[int, Meta(description="Counts the incident's events from 1.")]
    status: Annotated[Status, Meta(description="`verifying` means that it looks repaired.")]
    condition: Annotated[str, Meta(description="The kind of fault, such as `gpu.xid`.")]
    severity: Annotated[Severity, Meta(description="Never falls. `info` needs no ticket.")]
    action: Annotated[Action, Meta(description="What to do.")]
    summary: Annotated[str, Meta(description="What happened, in one line.")]
    next_step: Annotated[str, Meta(description="What to do, in words.")] = ""
    note: Annotated[str, Meta(description="Why the status or the action changed.")] = ""
    node: Annotated[str, Meta(description="The node's name, or `*` for a fleet incident.")]
    boot: Annotated[str | None, Meta(description="The boot in which the event arose.")] = None
    labels: Annotated[dict[str, str], Meta(description="From the shipper and the inventory.")] = {}
    driver: Annotated[str | None, Meta(description="The NVIDIA driver's version.")] = None
    device: Annotated[Device, Meta(description="The part at fault.")] = Device()
    code: Annotated[int | None, Meta(description="The Xid or SXid that is the probable cause.")] = None
    related: Annotated[list[int], Meta(description="The other codes, in order of arrival.")] = []
    count: Annotated[int, Meta(description="The cause's lines, a link's drops, or the members.")] = 1
    time: Annotated[str | None, Meta(description="RFC 3339, UTC. Null if the log has no dates.")] = None
    first_seen: Annotated[str | None, Meta(description="The time of the first signal.")] = None
    last_seen: Annotated[str | None, Meta(description="The time of the latest signal.")] = None
    evidence: Annotated[list[str], Meta(description="Log lines or readings. Untrusted text.")] = []
    synthetic: Annotated[bool, Meta(description="A drill or a test, not the kernel's word.")] = False
    members: Annotated[list[Member], Meta(description="What a fleet incident stands for.")] = []
    families: Annotated[list[str], Meta(description="The rule families behind its signals.")] = []
    runbook: Annotated[str | None, Meta(description="The address of a page on this fault.")] = None
    failures: Annotated[int, Meta(description="One, plus each return after a repair or a quiet hour.")] = 1
    shared: Annotated[bool, Meta(description="The part lies outside the node, as a file server does.")] = (
        False
    )
    jobs: Annotated[list[Job], Meta(description="The jobs that were on the node.")] = []
    kernel: Annotated[str | None, Meta(description="The kernel's release.")] = None
    nvlink_domain: Annotated[str | None, Meta(description="From the label of that name, or NVML.")] = None
    acknowledged: Annotated[bool, Meta(description="Someone has taken it. A worse fault undoes this.")] = (
        False
    )
    maintenance: Annotated[bool, Meta(description="The node was in maintenance.")] = False
    orders: Annotated[list[Order], Meta(description="What operators did about it, oldest first.")] = []
    evidence_times: Annotated[list[str | None], Meta(description="Of each line of `evidence`.")] = []
    member_conditions: Annotated[list[str], Meta(description="Of `fleet.fault` and `fleet.nvlink`.")] = []
    fleet_incident: Annotated[str | None, Meta(description="What stands for it. Set only by sinks.")] = None
    baseline: Annotated[
        Verdict | None, Meta(description="The verdict without families that need enforcing.")
    ] = None


class NodeStatus(Struct, frozen=True, kw_only=True):
    """The latest event of each of a node's unresolved incidents."""

    schema: int = SCHEMA
    node: str
    boot: str | None = None
    labels: dict[str, str] = {}
    presence: Presence = "live"
    incidents: list[Event] = []
    maintenance_until: str | None = None
    maintenance: Order | None = None
    check: LastCheck | None = None
    # The rest is only in the fleet's own status. Each maps to the fleet incident that stands for a fault.
    covered: dict[str, str] = {}  # by member, where the node is probably a victim, so `isolate` spares it
    folded: dict[str, str] = {}  # by member, for all the others
    overflowing: dict[str, str] = {}  # by kind of fault, where there are more members than can be listed

    def fleet_incident_of(self, member: str) -> str | None:
        return self.covered.get(member) or self.folded.get(member)


EVENT = Format("an event", Event, SCHEMA)
NODE_STATUS = Format("a node's status", NodeStatus, SCHEMA)


def order_of(item: Ack | Resolve | Forget | Maintenance) -> Order:
    kind, ends = _ORDER_KINDS[type(item)], isinstance(item, Maintenance) and item.ends
    return Order(kind, printable(item.by), printable(item.reason), to_rfc3339(item.wall), ends)


def cloud_attributes(event: Event) -> dict[str, str]:
    """CloudEvents 1.0 attributes, to be prefixed `ce_` on Kafka and `ce-` on HTTP."""
    return {
        "specversion": "1.0",
        "id": event.id,
        "source": "/kernwatch",
        "type": f"kernwatch.{event.condition}",
        "subject": event.node,
    } | ({"time": event.time} if event.time else {})
