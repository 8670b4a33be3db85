"""The keys of a rule. A site's patterns and the built-in rule files share them."""

import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Annotated, Literal

from msgspec import Meta

from kernwatch.model.settings.section import Count, Seconds, Section, about
from kernwatch.model.verdicts import Action, Severity

GROUP_IN_TEXT = re.compile(r"\{(\w+)\}")  # as in `summary = "{part} has stopped"`

Texts = str | tuple[str, ...]
_Literal = Annotated[str, Meta(min_length=4)]
_DeviceSignal = Literal[
    "link.down",
    "link.up",
    "nic.probed",
    "nic.tx_timeout",
    "nic.cable_plugged",
    "nic.cable_unplugged",
    "nic.cable_error",
    "nic.overheated",
    "nic.firmware_error",
    "nic.command_timeout",
    "nic.pcie_power",
    "nic.pcie_bandwidth",
]


class Pattern(Section, frozen=True, kw_only=True):
    """A log line of your own to watch for. The built-in rules have the same keys; [Rules](rules.md) has
    examples."""

    # Which lines it reads.
    contains: Annotated[
        _Literal | Annotated[tuple[_Literal, ...], Meta(min_length=1)],
        about("Text that the message holds, exactly, or a list to choose from. Clearing lines need it too."),
    ]
    regex: Annotated[
        str | None, about("Narrows the match. Groups named `part`, `pci` and `interface` name the part.")
    ] = None
    unit: Annotated[Texts, about("Read this systemd unit's lines instead of the kernel's.")] = ()
    labels: Annotated[
        dict[str, Texts],
        about("Apply only to nodes with all these labels. A value may hold `*`, or be a list."),
    ] = {}

    # What it reports.
    condition: Annotated[str | None, about("By default `custom.` and the pattern's name.")] = None
    severity: Annotated[Severity, about("Of its incidents.")] = "warning"
    action: Annotated[Action, about("Of its incidents.")] = "none"
    part: Annotated[str | None, about("Builds the part's name from groups, as in `socket {n}`.")] = None
    whole: Annotated[
        str | None, about("Parts with the same text here, built from groups, share one incident.")
    ] = None
    noun: Annotated[str, about("Starts the summary, followed by the part's name.")] = ""
    summary: Annotated[str | None, about("What happened, in one line. `{name}` is that group's text.")] = None
    next_step: Annotated[str | None, about("What to do. `{name}` is that group's text.")] = None
    runbook: Annotated[str | None, about("The address of your page on this fault.")] = None
    shared: Annotated[bool, about("The part lies outside the node, as a file server does.")] = False

    # When it counts as a fault.
    count: Annotated[Count, about("It is `info` until one part has this many lines.")] = 1
    within_s: Annotated[Seconds, about("In how long.")] = 3600
    apart_s: Annotated[Seconds | None, about("Lines closer together than this count as one.")] = None
    sum: Annotated[str | None, about("Add up the number in this group instead of counting lines.")] = None
    for_s: Annotated[Seconds | None, about("It is `info` until this long passes with no clearing line.")] = (
        None
    )
    boot_grace_s: Annotated[Seconds | None, about("Ignore the line for this long after boot.")] = None
    unless: Annotated[
        tuple[str, ...], about("Rules, as `FAMILY.RULE`, after whose line this one is only evidence.")
    ] = ()

    # How it ends.
    clears: Annotated[str | None, about("A regex for the line that ends it, with the part's groups.")] = None
    quiet_s: Annotated[
        Seconds | None, about("Below `fatal`, this long quiet ends it, even with no clearing line.")
    ] = None
    lingers: Annotated[
        bool, about("A ticket outlasts its clearing line by a quiet spell, in case the fault returns.")
    ] = False
    until_reboot: Annotated[bool, about("Quiet does not end it, though it is below `fatal`.")] = False

    # Which incident it joins.
    incident: Annotated[
        str | None,
        about("Rules with the same name here share an incident for each part: see [Rules](rules.md)."),
    ] = None
    role: Annotated[
        Literal["echo", "symptom", "cause", "root"],
        about("Of equally severe rules in one incident, the last in this list gives the summary."),
    ] = "symptom"
    echo_of: Annotated[
        tuple[str, ...],
        about("Conditions that explain it, such as `disk.*`, whether they come before or after."),
    ] = ()
    leads_to: Annotated[
        tuple[str, ...], about("For an adapter: the signals that it explains, `tx_timeout` or `link.down`.")
    ] = ()
    evidence_only: Annotated[bool, about("It adds its line to an open incident, and opens none.")] = False
    signal: Annotated[
        _DeviceSignal | None,
        about(
            "What the line says of a port or adapter. Without `condition`, the link logic alone judges it."
        ),
    ] = None

    # Its proof.
    samples: Annotated[tuple[str, ...], about("Messages that it must match. `doctor` checks them.")] = ()
    clearing_samples: Annotated[tuple[str, ...], about("Messages that `clears` must match.")] = ()
    near_misses: Annotated[tuple[str, ...], about("Messages that it must not match.")] = ()
    source: Annotated[str, about("Where the samples come from.")] = ""


def as_tuple(texts: Texts) -> tuple[str, ...]:
    return (texts,) if isinstance(texts, str) else texts


def has_labels(labels: Mapping[str, str], wanted: Mapping[str, Texts]) -> bool:
    return all(
        name in labels and any(fnmatchcase(labels[name], value) for value in as_tuple(values))
        for name, values in wanted.items()
    )
