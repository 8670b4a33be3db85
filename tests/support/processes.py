"""Running kernwatch as a user does."""

import itertools
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

KERNWATCH = [sys.executable, "-m", "kernwatch"]


def run(*args, env=None, **options):
    """Run one command to its end."""
    options = {"capture_output": True, "text": True, "timeout": 120} | options
    return subprocess.run([*KERNWATCH, *map(str, args)], env=os.environ | (env or {}), **options)


def eventually(check, timeout_s=90):
    """The first true value of `check()`. The time limit only stops a hang; it measures nothing."""
    started = time.monotonic()
    while not (result := check()):
        waited = time.monotonic() - started
        assert waited < timeout_s, "the awaited condition never held"
        time.sleep(min(0.1 + waited / 20, 0.5))  # a long wait leaves the cores to what it waits for
    return result


class Service(subprocess.Popen):
    """A background process whose output goes to two files."""

    def __init__(self, command, stem, env=None):
        self._out, self._err = stem.with_suffix(".out"), stem.with_suffix(".err")
        with self._out.open("wb") as out, self._err.open("wb") as err:
            super().__init__(
                [str(word) for word in command],
                stdin=subprocess.DEVNULL,
                stdout=out,
                stderr=err,
                env=os.environ | (env or {}),
            )

    @property
    def output(self):
        return self._out.read_text(errors="replace")

    @property
    def log(self):
        return self._err.read_text(errors="replace")

    @contextmanager
    def frozen(self):
        """It does nothing during the block, which begins only once the signal has taken effect."""
        self.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, self.pid, os.WSTOPPED)
        yield
        self.send_signal(signal.SIGCONT)

    def stop(self):
        self.terminate()
        return self.wait(30)


@pytest.fixture
def start(tmp_path):
    """`start("ship", "--kmsg", path)` runs a service until the test ends; `program` runs another."""
    services = []
    numbers = itertools.count()

    def start(*args, env=None, program=KERNWATCH):
        services.append(Service([*program, *args], tmp_path / f"service-{next(numbers)}", env))
        return services[-1]

    yield start
    for service in services:
        service.kill()
        service.wait()
        print(f"--- {service.args}\n{service.log[-4000:]}")  # shown when the test fails
