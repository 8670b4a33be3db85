"""A record on the logs topic: JSON Lines, a header and then one item a line."""

from collections.abc import Iterable
from typing import Annotated, Literal

import msgspec
from msgspec import Meta, Struct

from kernwatch.model import limits
from kernwatch.model.formats import Format
from kernwatch.model.times import Micros

VERSION = 1
CRASH_DUMP_CHARS = 100_000
KERNEL = "kernel"

Name = Annotated[str, Meta(min_length=1, max_length=limits.NODE_NAME_CHARS)]
LabelText = Annotated[str, Meta(max_length=limits.LABEL_CHARS)]
Labels = Annotated[dict[LabelText, LabelText], Meta(max_length=limits.LABELS)]


class Header(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Whose items follow. Without a boot, they come from an operator or a worker, not the node."""

    v: int
    node: Name
    boot: Name | None = None
    through: Micros | None = None  # every source has been sent up to this monotonic time
    wall: Micros | None = None  # the wall time at `through`
    labels: Labels = {}
    kernel: LabelText | None = None  # the release, as `uname -r` prints it
    goodbye: bool = False  # the shipper is stopping on purpose
    # These two show a worker that it missed a batch that mattered, with no need to remember every heartbeat.
    urgent: bool = False  # it holds a sample, or a line that a rule may read
    follows: Micros | None = None  # the `through` of the last urgent batch before it, in this boot


class Item(Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind"):
    """One line of a batch, after the header."""


class Line(Item, frozen=True, kw_only=True, gc=False, tag="line"):
    """What was logged."""

    text: Annotated[str, Meta(max_length=limits.LINE_CHARS)]
    mono: Micros  # when it happened, counted from boot
    wall: Micros | None = None
    source: str = KERNEL  # or a systemd unit that a rule names; a service has no `.service`
    # With the text, `stamp` tells a replay from a new line. For the kernel it is the printk stamp, for
    # a unit the journal's monotonic time. A line without one is never taken for a replay.
    stamp: Micros | None = None
    seq: int | None = None  # parts equal lines where the stamp cannot: a unit's, or unstamped ones
    synthetic: bool = False  # user space wrote it to kmsg
    level: Annotated[int, Meta(ge=0, le=7)] | None = None  # the syslog severity, where it is known


class Gap(Item, frozen=True, kw_only=True, tag="gap"):
    """Lines were lost before the shipper could read them."""

    mono: Micros
    wall: Micros | None = None
    position: Name  # where in the source, so that a resent gap is known as such
    reason: LabelText
    lost: int | None = None


class CrashDump(Item, frozen=True, kw_only=True, tag="crash_dump"):
    """The end of an earlier boot's kernel log, which the kernel saved as it died."""

    mono: Micros = 0  # when it was found, in this boot
    wall: Micros | None = None
    origin: Literal["pstore", "kdump"]
    name: Name  # its path, so that a resent dump is known as such
    written: Micros | None = None  # the wall time of the file
    text: Annotated[str, Meta(max_length=CRASH_DUMP_CHARS)]  # as in the file; of a longer one, the end


class Resolve(Item, frozen=True, kw_only=True, tag="resolve"):
    """An operator closes incidents, named by id so that a replay cannot close later ones."""

    wall: Micros
    incidents: list[Name]
    reason: LabelText = ""
    by: LabelText = ""


class Ack(Item, frozen=True, kw_only=True, tag="ack"):
    """An operator has taken these incidents."""

    wall: Micros
    incidents: list[Name]
    reason: LabelText = ""
    by: LabelText = ""


class Maintenance(Item, frozen=True, kw_only=True, tag="maintenance"):
    """Planned work on the node, up to a wall time. An `until` that is not after `wall` ends it."""

    wall: Micros
    until: Micros
    reason: LabelText = ""
    by: LabelText = ""

    @property
    def ends(self) -> bool:
        return self.until <= self.wall


class Checked(Item, frozen=True, kw_only=True, tag="checked"):
    """`check --report` has examined the node, in this boot."""

    wall: Micros
    boot: Name
    passed: bool
    reason: LabelText = ""  # why it did not pass


class Forget(Item, frozen=True, kw_only=True, tag="forget"):
    """An operator retires the node."""

    wall: Micros
    reason: LabelText = ""
    by: LabelText = ""


class Silence(Item, frozen=True, kw_only=True, tag="silence"):
    """A worker has not heard from the node for too long."""

    wall: Micros


HEADER = Format("the batch header", Header, VERSION)

encode_row = msgspec.json.Encoder().encode


def encode_batch(header: Header, items: Iterable[Item] = ()) -> bytes:
    return b"".join(encode_row(row) + b"\n" for row in (header, *items))
