"""A private network and small disks, inside namespaces that end with the run. It needs no privilege."""

import errno
import os
import subprocess
import sys
from pathlib import Path

INSIDE = "CHAOS_SANDBOX"
FIREWALL = """
table ip chaos {
    set cut { type ipv4_addr; }
    set black_hole { type ipv4_addr; }
    set black_hole_ports { type inet_service; }
    chain input {
        type filter hook input priority 0;
        tcp dport @black_hole_ports drop
        tcp sport @black_hole_ports drop
        ip daddr 127.0.0.1 ip saddr @black_hole drop
        ip daddr 127.0.0.1 ip saddr @cut meta l4proto tcp reject with tcp reset
    }
    chain output {
        type filter hook output priority 0;
        ip saddr 127.0.0.1 ip daddr @black_hole drop
    }
}
"""


def enter():
    """Start this program again inside the namespaces, unless it is there already."""
    if INSIDE not in os.environ:
        path = f"{os.environ['PATH']}:/usr/sbin:/sbin"
        unshare = ["unshare", "--user", "--map-root-user", "--mount", "--net"]
        os.execvpe("unshare", [*unshare, *sys.orig_argv], os.environ | {INSIDE: "1", "PATH": path})
    _run("mount -t tmpfs tmpfs /run")
    _run("ip link set lo up")
    _run("sysctl -qw net.ipv4.conf.all.route_localnet=1")
    subprocess.run(["nft", "-f", "-"], input=FIREWALL, text=True, check=True)


class Host:
    """A network namespace of its own. Its 127.0.0.1 is routed to ours, where Kafka and the webhook listen."""

    def __init__(self, number):
        name, gateway, self.address = f"host{number}", f"10.77.{number}.1", f"10.77.{number}.2"
        self.prefix = ["nsenter", f"--net=/run/netns/{name}"]
        inside = " ".join(self.prefix)
        _run(f"ip netns add {name}")
        _run(f"ip link add {name} up type veth peer name eth0 netns {name}")
        _run(f"ip address add {gateway}/24 dev {name}")
        _run(f"{inside} sysctl -qw net.ipv4.conf.all.route_localnet=1")
        _run(f"{inside} ip address add {self.address}/24 dev eth0")
        _run(f"{inside} ip link set eth0 up")
        _run(f"{inside} ip route add 127.0.0.1 via {gateway}")


def block(kind, *members):
    """Add addresses or ports to one of the firewall's sets. Returns how to undo it."""
    elements = f"element ip chaos {kind} {{ {', '.join(members)} }}"
    _run(f"nft add {elements}")
    return lambda: _run(f"nft delete {elements}")


class Disk:
    def __init__(self, folder: Path, megabytes):
        self.folder, self._filler = folder, folder / "filler"
        folder.mkdir()
        _run(f"mount -t tmpfs -o size={megabytes}m tmpfs {folder}")

    @property
    def is_full(self):
        return self._filler.exists()

    def fill(self):
        """Returns how to undo it."""
        with self._filler.open("wb", buffering=0) as file:
            try:
                while True:
                    file.write(bytes(1 << 20))
            except OSError as error:
                if error.errno != errno.ENOSPC:
                    raise
        return self._filler.unlink

    def close(self):
        _run(f"umount --lazy {self.folder}")


def _run(command):
    subprocess.run(command.split(), check=True)
