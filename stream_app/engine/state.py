"""All that the engine remembers of one node: bounded, versioned and plain JSON.

Monotonic times hold within one boot and are cleared by the next.
"""

from msgspec import Struct, field

from kernwatch.model.batches import Maintenance
from kernwatch.model.devices import Device
from kernwatch.model.events import Event, LastCheck, Order, Presence
from kernwatch.model.formats import Format
from kernwatch.model.jobs import Job
from kernwatch.model.verdicts import Action, Severity, Status
from kernwatch.stream_app.engine.findings import Finding
from kernwatch.stream_app.engine.probe_memory import ProbeMemory

VERSION = 1


class StatePart(Struct, kw_only=True, omit_defaults=True):
    """A part of the state. Defaults are not stored, so changing one takes a new version."""


class Hold(StatePart, kw_only=True):
    """A fault that is known to persist. Its incident cannot resolve until the holder lets go."""

    holder: str
    subject: str
    fault: str
    fatal: bool = False


class Wait(StatePart, kw_only=True):
    """A finding that stands once `due` passes with no clearing line. After that, `due` is None."""

    finding: Finding
    due: int | None
    cause: str


class Incident(StatePart, kw_only=True):
    id: str
    root: Finding
    device: Device
    status: Status = "open"
    severity: Severity = "info"
    action: Action = "none"
    note: str = ""
    counts: dict[str, int] = {}  # by fault
    codes: list[int] = []
    families: list[str] = []
    baseline: Finding | None = None  # see baseline.py
    evidence: list[str] = []
    evidence_times: list[int | None] = []  # of its last lines: older states kept none
    first_seen: int | None = None  # wall
    last_seen: int | None = None  # wall
    first_mono: int | None = None  # only if the log has no dates
    last_mono: int | None = None
    due: int | None = None  # when it resolves, if nothing more happens
    holds: list[Hold] = []
    waits: list[Wait] = []
    aliases: list[str] = []  # other subjects whose findings belong here
    latched: bool = False  # it rests on more than holds, so letting go does not resolve it
    failures: int = 1
    repaired: bool = False  # since its last failure
    jobs: list[Job] = []
    acknowledged: bool = False
    opened_in_maintenance: bool = False
    orders: list[Order] = []
    sent: Event | None = None


class PortState(StatePart, kw_only=True):
    subject: str
    device: Device
    up: bool | None = None  # None until heard of, after a boot or a rename
    was_up: bool = False  # ever, so that a reboot cannot hide a dead link
    grace_until: int = 0
    due: int | None = None  # when it has been down for too long
    cause: str = ""  # of `due`
    drops: list[int] = []
    stalls: list[int] = []
    evidence: list[str] = []
    evidence_times: list[int | None] = []  # of its last lines: older states kept none
    # The present burst of reports: see drops.py.
    tally: dict[str, int] = {}
    last_report: int | None = None
    down_layers: list[str] = []
    polled: bool = False
    awaits_poll: bool = False
    families: tuple[str, ...] = ()  # set while only a later family or a site's pattern knows the port


class AppFaults(StatePart, kw_only=True):
    """Applications' recent faults on one GPU."""

    last: int
    last_suspect: int | None = None  # the latest Xid 13 or 31
    processes: dict[int, int] = {}  # when each pid last had one


class Failure(StatePart, kw_only=True):
    """A fatal fault, remembered in case it returns."""

    subject: str
    uuid: str | None = None
    fault: str
    wall: int | None = None
    repaired: bool = False  # a reboot or reset has followed


class SeenStamps(StatePart, kw_only=True):
    """The latest stamps of one source, each with checksums of its lines. All up to `floor` are past."""

    floor: int = -1
    recent: dict[int, list[int]] = {}


class LastHeard(StatePart, kw_only=True):
    """How far a boot has been judged. Heartbeats move it only now and then, to spare writes."""

    mono: int
    wall: int | None = None


class Record(StatePart, kw_only=True):
    """A report that spans lines, as far as it has been read: see records/assembly.py."""

    kind: str
    mono: int  # these three are of its first line
    wall: int | None
    cause: str
    due: int | None = None  # when it counts as complete
    groups: dict[str, str] = {}
    lines: list[str] = []  # those that added a group
    rules: list[str] = []  # that matched each of them


class LastOom(Struct, array_like=True):
    """The latest limit that was hit, which explains the kills that follow."""

    mono: int
    incident: str
    pid: str
    rule: str


class LastBoot(StatePart, kw_only=True):
    """What is known of how the boot before this one ended: see records/crashes.py."""

    was_seen: bool = False
    began: int | None = None  # wall
    shipped_through: int = -1  # the stamp of its last kernel line that was judged
    ended_in_order: bool = False
    needed_repair: bool = False  # it had a fatal incident, or was in maintenance
    open_incidents: list[str] = []
    bert_at: int | None = None  # when this boot began to print the firmware's record of it
    crash: str | None = None  # the id of its crash's incident
    resolved_crash: Incident | None = None  # that incident once resolved, in case its cause comes later


class OtherBoot(StatePart, kw_only=True):
    """A boot that reports beside the present one: see boots.py."""

    state: "NodeState"
    judged_through: int = -1  # before it had this state
    turns: int = 0  # how often it went on after the present boot had
    alone_for: int = 0  # by its own clock, since the present boot last went on
    due: int | None = None  # when it counts as gone, by the present boot's clock


class NodeState(Struct, kw_only=True):
    v: int = VERSION
    node: str
    boot: str | None = None
    past_boots: list[str] = []
    heard: LastHeard | None = None
    judged_through: dict[str, int] = {}  # for past boots
    other_boots: list[OtherBoot] = []
    labels: dict[str, str] = {}
    presence: Presence = "live"
    silent_since: int | None = None  # wall
    forgotten: bool = False
    booted: int | None = None  # the wall time at monotonic zero, by the latest signal
    seen: dict[str, SeenStamps] = {}
    maintenance: Maintenance | None = None
    check: LastCheck | None = None
    maintenance_since: int = 0  # wall
    clock_ahead: int = 0  # of the operator's, when the maintenance was ordered
    maintenance_ordered: int = 0  # wall; earlier orders are repeats
    jobs: list[Job] = []
    kernel: str | None = None
    nvlink_domain: str | None = None
    driver: str | None = None
    gpus: dict[str, Device] = {}  # by slot
    last_identified: str | None = None  # a serial's line has no address: it belongs to this one
    app_faults: dict[str, AppFaults] = {}
    tallies: dict[str, list[tuple[int, int]]] = {}  # for each counting rule and part: times and amounts
    records: list[Record] = []  # at most one of each kind
    last_oom: LastOom | None = None
    stall_reports: list[int] = []  # of the present lockup
    hung_tasks: int = 0
    journal_stopped: int | None = None
    last_boot: LastBoot | None = None
    dumps: list[str] = []  # checksums of the latest crash dumps
    failures: list[Failure] = []
    ports: list[PortState] = []
    probes: ProbeMemory = field(default_factory=ProbeMemory)
    incidents: list[Incident] = []  # the unresolved ones
    # Synthetic lines are judged apart, so that a drill can neither worsen nor clear a real incident.
    drill: "NodeState | None" = None


STATE = Format("a node's state", NodeState, VERSION)
