"""What an incident is about."""

from msgspec import Struct, structs


class Device(Struct, frozen=True, omit_defaults=True, gc=False):
    """What is known of a GPU, switch, adapter, port or other part. Unknown fields are left out."""

    pci: str | None = None  # lower case, as in 0000:9b:00.0
    uuid: str | None = None
    serial: str | None = None
    index: int | None = None
    model: str | None = None
    interface: str | None = None
    ib_device: str | None = None
    port: int | None = None
    name: str | None = None  # of any other part, such as a DIMM, disk, mount or server

    def updated(self, newer: "Device") -> "Device":
        """This device with whatever `newer` knows laid over it."""
        if newer == self:
            return self
        known = {name: value for name, value in structs.asdict(newer).items() if value is not None}
        return structs.replace(self, **known)
