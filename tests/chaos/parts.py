"""What can be disrupted. Each disruption is a method that returns how to undo it."""

import itertools
import re
import signal
import time
from contextlib import suppress
from pathlib import Path

from tests.chaos import sandbox
from tests.support.processes import Service

TO_LOOPBACK = re.compile(r" 0100007F:\w{4} 01 ")  # an established connection, in /proc/net/tcp
FULL_DISK = re.compile(r"^kernwatch: cannot use the history .*disk is full", re.MULTILINE)


class Program:
    """One of kernwatch's services, on a host of its own. It can be started again, as systemd would."""

    def __init__(self, role, stem, command, env, host, disk=None):
        self.role, self.address, self._disk = role, host.address, disk
        self._services = (
            Service([*host.prefix, *command], stem.with_name(f"{stem.name}-{n}"), env)
            for n in itertools.count()
        )
        self.start()

    def start(self):
        self._service = next(self._services)
        self._started, self._has_connected = time.monotonic(), False
        self._met_full_disk = bool(self._disk and self._disk.is_full)

    @property
    def running(self):
        return self._service.poll() is None

    @property
    def ready(self):
        """It has connected to Kafka since it started. Disrupting it sooner would test nothing."""
        if self.running and not self._has_connected:
            with suppress(OSError):
                sockets = Path(f"/proc/{self._service.pid}/net/tcp").read_text()
                self._has_connected = time.monotonic() - self._started > 1 and bool(
                    TO_LOOPBACK.search(sockets)
                )
        return self.running and self._has_connected

    def unexplained_exit(self):
        """Its status and last words. None if it stopped as `serve` should when its disk is full."""
        status, log = self._service.returncode, self._service.log
        if self._met_full_disk and status == 2 and FULL_DISK.search(log):
            return None
        return f"{self.role} exited with status {status} ({''.join(log.splitlines()[-1:])})"

    def kill(self):
        self._service.kill()
        self._service.wait()
        return self.start

    def freeze(self):
        return _freeze(self._service)

    def cut(self):
        """Its connections are reset and new ones refused."""
        return sandbox.block("cut", self.address)

    def black_hole(self):
        """Its packets vanish, in both directions."""
        return sandbox.block("black_hole", self.address)

    def fill_disk(self):
        self._met_full_disk = True
        return self._disk.fill()


class Broker:
    role = "broker"

    def __init__(self, broker):
        self._broker = broker
        self.start = broker.start

    @property
    def running(self):
        return self._broker.running

    @property
    def ready(self):
        return self.running and "Kafka Server started" in self._broker.log.read_text(errors="replace")

    def unexplained_exit(self):
        """Always None: a broker's exit is one more disruption, and no flaw of kernwatch."""

    def kill(self):
        self._broker.kill()
        return self.start

    def freeze(self):
        return _freeze(self._broker._process)

    def black_hole(self):
        """Nothing reaches it, but it can still call out, so the controller may go on believing in it."""
        addresses = self._broker.address, self._broker.controller_address
        return sandbox.block("black_hole_ports", *(address.rpartition(":")[2] for address in addresses))


class Webhook:
    role, running, ready = "webhook", True, True

    def __init__(self, receiver):
        self._receiver = receiver
        self._statuses = itertools.cycle([429, 500, 503])

    def refuse(self):
        self._receiver.answer = next(self._statuses)
        return lambda: setattr(self._receiver, "answer", None)


def _freeze(process):
    process.send_signal(signal.SIGSTOP)
    return lambda: process.send_signal(signal.SIGCONT)
