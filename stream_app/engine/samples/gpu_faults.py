"""What is wrong with one GPU, by NVML's reading of it."""

import re
from collections.abc import Iterator
from statistics import median_high
from typing import get_args

from msgspec.structs import asdict, replace

from kernwatch.model.batches import Line
from kernwatch.model.devices import Device
from kernwatch.model.samples import GpuReading, GpusSample, Slowdown
from kernwatch.model.signals import Signal
from kernwatch.model.times import in_words, micros
from kernwatch.model.verdicts import Action, Severity
from kernwatch.stream_app.engine import gpus, xids
from kernwatch.stream_app.engine.context import NodeContext
from kernwatch.stream_app.engine.findings import Finding, slot
from kernwatch.stream_app.engine.probe_memory import GpuMemory
from kernwatch.stream_app.engine.samples import rises
from kernwatch.stream_app.engine.samples.surveys import held_by

Verdict = tuple[str, Severity, Action, str]  # condition, severity, action, summary

# fmt: off
VERDICTS: dict[str, Verdict] = {
    "lost":               ("gpu.missing", "fatal",   "reboot_node",      "is lost to its driver"),
    "reset_required":     ("gpu.xid",     "fatal",   "reset_gpu",        "needs a reset"),
    "insufficient_power": ("gpu.power",   "fatal",   "service_hardware", "has too little external power"),
    "interrupts":         ("gpu.pcie",    "fatal",   "reboot_node",      "is not delivering interrupts"),
    "ecc_uncorrected":    ("gpu.memory",  "fatal",   "reset_gpu",        "had a double-bit ECC error"),
    "ecc_corrected":      ("gpu.memory",  "warning", "run_diagnostics",  "has many single-bit ECC errors"),
    "repair_pending":     ("gpu.memory",  "warning", "reset_gpu",        "needs a reset to remap bad memory"),
    "remap_failed":       ("gpu.memory",  "fatal",   "service_hardware", "could not remap a bad memory row"),
    "sram_worn":          ("gpu.memory",  "fatal",   "service_hardware", "is past its limit of SRAM errors"),
    "hardware_thermal":   ("gpu.thermal", "fatal",   "run_diagnostics",  "is so hot that hardware slows it"),
    "software_thermal":   ("gpu.thermal", "warning", "run_diagnostics",  "is slowed to keep it cool"),
    "power_brake":        ("gpu.power",   "warning", "run_diagnostics",  "is slowed by the power brake"),
    "hardware":           ("gpu.power",   "warning", "run_diagnostics",  "is slowed by its hardware"),
    "pcie_replays":       ("gpu.pcie",    "warning", "run_diagnostics",  "has many PCIe replays"),
    "pcie_width":         ("gpu.pcie",    "warning", "run_diagnostics",  "has a narrowed PCIe link"),
    "inforom_corrupt":    ("gpu.inforom", "warning", "run_diagnostics",  "has a corrupt InfoROM"),
    "nvlink_errors":      ("gpu.nvlink",  "warning", "run_diagnostics",  "keeps retraining its NVLinks"),
}
# fmt: on
PROBE = "gpus"
WIDEST = 32
FLAGS = ("repair_pending", "remap_failed", "sram_worn", "inforom_corrupt")
# The faults that a field of the reading shows, where that is not the one of its own name.
SHOWN_BY = {"slowdowns": get_args(Slowdown), "recovery": (str(xids.RECOVERY_CHANGED),)}
XID_TWINS = {"lost": 79, "missing": 79, "ecc_uncorrected": 48}  # the user's verdict on the code holds
SUPERCHIP = re.compile(r"\bG[HB]\d+")  # joined to its CPU by NVLink-C2C, with a token PCIe link


def subject_of(device: Device) -> str:
    return slot(device.pci) if device.pci else f"gpu {device.index}"


class GpuContext:
    """One reading, with what is remembered of its GPU."""

    def __init__(self, node: NodeContext, reading: GpuReading, memory: GpuMemory) -> None:
        self.node = node
        self.reading = reading
        self.memory = memory
        self.device = gpus.device_at(node, reading.device.pci).updated(reading.device)


def finding(node: NodeContext, device: Device, fault: str, verdict: Verdict) -> Finding:
    condition, severity, action, summary = verdict
    if fault in XID_TWINS and XID_TWINS[fault] in node.rules.xid:
        twin = _as_xid(node, device, XID_TWINS[fault])
        severity, action = twin.severity, twin.action
    return Finding(
        subject=subject_of(device),
        fault=fault,
        condition=condition,
        severity=severity,
        action=action,
        noun="GPU",
        summary=summary,
        device=device,
    )


def unread(reading: GpuReading) -> list[str]:
    """The faults that this reading could not have shown."""
    return [fault for field in reading.unread for fault in SHOWN_BY.get(field, (field,))]


def of(gpu: GpuContext, sample: GpusSample) -> Iterator[tuple[Finding, str]]:
    for fault, evidence in (
        *_states(gpu.reading),
        *_narrowness(gpu, sample),
        *_rising(gpu),
        *_slowdowns(gpu),
    ):
        yield finding(gpu.node, gpu.device, fault, VERDICTS[fault]), f"NVML: {evidence}"
    if recovery := gpu.reading.recovery:
        asked = _as_xid(gpu.node, gpu.device, xids.RECOVERY_CHANGED, recovery)
        yield asked, f"NVML: the recovery action is {recovery}"


def _states(reading: GpuReading) -> Iterator[tuple[str, str]]:
    if reading.error and reading.error != "unreadable":
        yield reading.error, f"queries fail with the error {reading.error}"
    if reading.ecc_uncorrected:
        yield "ecc_uncorrected", f"{reading.ecc_uncorrected} uncorrected ECC errors since the last reset"
    for flag in FLAGS:
        if getattr(reading, flag):
            yield flag, f"{flag} is set"


def _narrowness(gpu: GpuContext, sample: GpusSample) -> Iterator[tuple[str, str]]:
    """Sound cloud GPUs run below their maximum, so compare with the GPU's own best and with its peers.

    The generation falls whenever a GPU idles, so only the width is judged.
    """
    reading, memory, width = gpu.reading, gpu.memory, gpu.reading.pcie_width
    if not width or SUPERCHIP.search(reading.device.model or ""):
        return
    # An operator who closes the incident says that this is the slot's width.
    subject = subject_of(gpu.device)
    if memory.reported_narrow and not (
        gpu.node.incident_on(subject) or (subject, "pcie_width") in held_by(gpu.node, PROBE)
    ):
        memory.best_width = memory.accepted_width = width
    memory.best_width = min(max(memory.best_width, width), reading.pcie_full_width or WIDEST)
    peers = [peer.pcie_width for peer in sample.gpus if peer.device.model == reading.device.model]
    usual = 0 if width == memory.accepted_width else median_high(filter(None, peers))
    could_be = max(memory.best_width, usual)
    memory.reported_narrow = width < could_be
    if memory.reported_narrow:
        yield "pcie_width", f"the link is x{width} and could be x{could_be}"


def _rising(gpu: GpuContext) -> Iterator[tuple[str, str]]:
    node, memory, rules = gpu.node, gpu.memory, gpu.node.rules.probes
    if gpu.reading.error is None:  # otherwise an unread counter would pass for zero
        memory.errors = rises.follow(
            node, memory.errors, asdict(gpu.reading), rules.gpu_errors, unread=gpu.reading.unread
        )
    for name, rise in rises.in_excess(node, memory.errors).items():
        yield name, f"{name} rose by {rise} within {in_words(rules.errors_within_s)}"


def _slowdowns(gpu: GpuContext) -> Iterator[tuple[str, str]]:
    """A GPU at its limit throttles on and off with its load, which is one fault."""
    if not (gpu.reading.slowdowns or gpu.memory.slowdowns):
        return
    now, clear_after = gpu.node.now, micros(gpu.node.rules.probes.slowdown_clear_s)
    ended = {name: now if at is None else at for name, at in gpu.memory.slowdowns.items()}
    gpu.memory.slowdowns = {name: at for name, at in ended.items() if now - at < clear_after}
    reasons = set(gpu.reading.slowdowns)
    if reasons & {"hardware_thermal", "power_brake"}:
        reasons.discard("hardware")  # the same slowdown, without its cause
    gpu.memory.slowdowns.update(dict.fromkeys(sorted(reasons)))
    for name in gpu.memory.slowdowns:
        yield name, f"clocks are held down by {name} slowdown"


def _as_xid(node: NodeContext, device: Device, code: int, recovery: int | None = None) -> Finding:
    """So that a reading and a line get one verdict."""
    signal = Signal(kind="gpu.xid", line=Line(text="", mono=node.now), code=code, recovery=recovery)
    verdict = xids.of_xid(node.policy, code, signal, device, after_app_fault=False)
    return replace(verdict, subject=subject_of(device))
