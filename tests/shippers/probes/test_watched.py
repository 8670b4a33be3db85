"""The probes inside a running `kernwatch watch`."""

import json
import os
import time
from pathlib import Path

import httpx2
import pytest

from deploy.kafka.launch import free_port
from tests.support.journal import kernel
from tests.support.processes import eventually
from tests.support.timeline import link, xid

PORT = {"pci": "0000:1a:00.0", "interface": "ib0", "ib_device": "mlx5_0", "port": 1}


class Watch:
    def __init__(self, start, sysfs, folder, settings, log):
        self._kmsg, self._lines, self._port = folder / "kmsg", 0, free_port()
        self._kmsg.touch()
        self.log("mlx5_core 0000:1a:00.0: firmware version: 28.39.1002")
        (folder / "settings.toml").write_text(f"probes.ports.interval_s = 0.1\n{settings}")
        files = "--config", folder / "settings.toml", *(log or ("--kmsg", self._kmsg)), "--sysfs", sysfs.root
        self.service = start("watch", "--json", "--port", self._port, *files)

    def log(self, *texts):
        with self._kmsg.open("a") as kmsg:
            for text in texts:
                self._lines += 1
                kmsg.write(f"4,{self._lines},{time.monotonic_ns() // 1000},-;{text}\n")

    def await_metric(self, line):
        def served():
            try:
                return line in httpx2.get(f"http://127.0.0.1:{self._port}/metrics", trust_env=False).text
            except httpx2.TransportError:
                return False

        eventually(served)

    def await_drops(self, count):
        self.await_metric(f'{{counter="link_downed",ib_device="mlx5_0",port="1"}} {count}.0')

    def events(self, condition=""):
        whole_lines = self.service.output.rpartition("\n")[0].splitlines()
        return [event for event in map(json.loads, whole_lines) if event["condition"].startswith(condition)]


@pytest.fixture
def watch(start, sysfs, tmp_path):
    return lambda settings="", log=(): Watch(start, sysfs, tmp_path, settings, log)


@pytest.mark.parametrize("logged", [False, True])
def test_three_drops_between_polls_are_one_incident_whether_or_not_they_are_logged(sysfs, watch, logged):
    port = sysfs.port(link_downed=2)
    sysfs.port("mlx5_1", "0000:2a:00.0", "ib1", link_downed=255)
    node = watch()
    node.await_drops(2)
    if logged:
        node.log(*[link(state, PORT["pci"], "ib0") for state in ("down", "up") * 3])
    port.set(link_downed=5)
    node.await_drops(5)
    node.log(xid("9b", 79, "GPU has fallen off the bus."))
    eventually(lambda: node.events("gpu.") and node.events("link."))
    [event] = node.events("link.")
    assert (event["condition"], event["count"], event["device"]) == ("link.flapping", 3, PORT)
    assert len(node.events()) == 2


def test_hung_probes_are_reported_and_delay_neither_lines_nor_the_exit(sysfs, nvml, watch):
    counter = sysfs.port().folder / "counters/link_downed"
    counter.unlink()
    os.mkfifo(counter)  # opening it blocks, as a read of a dead card's counter does
    nvml.set(0, hang=1)
    node = watch("probes.ports.deadline_s = 0.5\nprobes.gpus.deadline_s = 200")
    [failed] = eventually(lambda: node.events("probe.failed"))
    assert failed["summary"] == "Cannot observe the ports in sysfs: no answer within 0.5 seconds"
    [(_, hung)] = eventually(lambda: nvml.calls)
    node.log(xid("9b", 79, "GPU has fallen off the bus."))
    eventually(lambda: node.events("gpu.xid"))
    assert node.service.stop() == 0
    assert "in flight" not in node.service.log
    eventually(lambda: not Path(f"/proc/{hung}/exe").exists(), timeout_s=30)


@pytest.mark.parametrize(
    "entries", [[], [kernel("another machine's last line", 5000)]], ids=["empty", "foreign"]
)
def test_a_gpu_fault_opens_and_clears_though_the_logs_clock_stands_still(nvml, watch, journal, entries):
    if entries:
        journal.append(entries)
    node = watch("probes.gpus.interval_s = 0.2", log=("--journal-dir", journal.path))
    node.await_metric(
        'kernwatch_gpu_power_watts{gpu="1",uuid="GPU-0000002b-0000-4000-8000-000000000000"} 71.5'
    )
    nvml.set(1, dbe=1)
    eventually(lambda: node.events("gpu."))
    nvml.reset()
    eventually(lambda: len(node.events("gpu.")) == 2)
    assert [(event["condition"], event["status"]) for event in node.events("gpu.")] == [
        ("gpu.memory", "open"),
        ("gpu.memory", "resolved"),
    ]
