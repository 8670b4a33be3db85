"""A fleet on three real brokers, whose parts are disrupted at random while its logs play."""

import json
import random
import sys
import time
from collections import Counter
from contextlib import ExitStack, closing
from dataclasses import dataclass

from deploy.kafka.launch import Cluster
from kernwatch.runtime.clock import wall_now
from tests.chaos import canaries, logs, parts, sandbox, verdict
from tests.chaos.turmoil import Turmoil
from tests.support.kafka import Kafka
from tests.support.processes import KERNWATCH, eventually
from tests.support.receiver import Receiver

COUNTED = ("cut", "black_hole", "freeze", "fill_disk")  # kills and the webhook's refusals come on top
NODES_A_PROCESS = 25
CANARIES_A_PROCESS = 5
PAUSE_S = 0.45  # between disruptions, on average
START_S = 600  # only stops a hang
DRAIN_S = 180  # without a new event; only a run that has lost some waits this long
API_PORT = 8479
HEARTBEAT_S, UNSEEN_AFTER_S = 3, 40
IN_KAFKA_LIMIT_S, UNSENT_LIMIT_S = 60, UNSEEN_AFTER_S + HEARTBEAT_S
# Longer than those limits, so that only coverage can keep a node from looking well. By share of the run.
OUTAGES = [(0.1, "worker", "freeze", 75), (0.3, "shipper", "black_hole", 60)]


@dataclass
class Result:
    turmoil: Turmoil
    lines: int
    events: int
    topic: Counter  # each is a verdict.compare
    webhook: Counter
    delays: canaries.Delays
    unreported: list

    @property
    def flaws(self):
        places = {"topic": self.topic, "webhook": self.webhook}
        found = [f"{flaw} ({name})" for name, each in places.items() for flaw in verdict.FLAWS if each[flaw]]
        if self.delays.in_kafka_s > IN_KAFKA_LIMIT_S or self.delays.unsent_s > UNSENT_LIMIT_S:
            found.append("a faulty node was ok for too long")
        if self.unreported:
            found.append(f"planted faults never reached the webhook: {', '.join(self.unreported)}")
        return found + self.turmoil.unexplained_exits


class Script:
    """Plays the logs, and plants a fault on each canary at some point of them."""

    def __init__(self, folder, flock, dice):
        self.planted = {}
        self._folder = folder
        # The first few are kept for the long outages.
        self._shares = {name: dice.random() if at >= len(OUTAGES) else 1 for at, name in enumerate(flock)}

    def play(self, share):
        logs.play(self._folder, share)
        for name in [name for name, due in self._shares.items() if due <= share]:
            self.plant(name)

    def plant(self, name):
        del self._shares[name]
        self.planted[name] = canaries.plant(self._folder, name)


def canaries_of(first_node):
    return [f"{canaries.PREFIX}{first_node + number}" for number in range(CANARIES_A_PROCESS)]


def unreported(flock, events):
    return sorted({*flock} - {event["node"] for event in events if event["code"] == canaries.XID})


def run(folder, nodes, disruptions, seed):
    """Call it inside the sandbox. With no `disruptions`, each kind is dealt once. Logs go in `folder`."""
    node_logs = [logs.node_log(number, seed) for number in range(nodes)]
    expected, dice = verdict.offline(node_logs), random.Random(seed)
    logs.play(folder, 0)
    with ExitStack() as stack:
        cluster = stack.enter_context(Cluster(size=3))
        receiver = stack.enter_context(closing(Receiver()))
        kafka = Kafka(cluster.address, partitions=6)
        kafka.create_topics()
        shared = {"seed": seed, "folder": str(folder), "began": wall_now()}
        programs = start_programs(stack, folder, nodes, shared, kafka.env | settings(receiver))
        observer = canaries.Observer(programs[0].address, API_PORT)
        observer.start()
        turmoil = Turmoil([*programs, *map(parts.Broker, cluster.brokers), parts.Webhook(receiver)], dice)
        flock = [name for first in range(0, nodes, NODES_A_PROCESS) for name in canaries_of(first)]
        eventually(lambda: turmoil.wait(1) or len(observer.ok_at) == len(flock), START_S)
        script = Script(folder, flock, dice)
        disrupt(turmoil, disruptions, script, dice)
        script.play(1)
        drain(turmoil, receiver, expected, flock)
        on_topic = [json.loads(message.value()) for message in kafka.read(kafka.topics.events)]
        batches = kafka.read(kafka.topics.logs)

    (folder / "events.json").write_text(json.dumps({"expected": expected, "topic": on_topic}))
    lines = sum(len(boot.lines) for log in node_logs for boot in log.boots)
    found = (verdict.compare(expected, events) for events in (on_topic, receiver.events))
    delays = canaries.measure(script.planted, batches, observer.ok_at)
    return Result(turmoil, lines, len(expected), *found, delays, unreported(flock, receiver.events))


def disrupt(turmoil, disruptions, script, dice):
    if not disruptions:
        for share in turmoil.deal_each_once():
            script.play(share)
            turmoil.wait(1.5)
        return
    outages = list(OUTAGES)
    while (dealt := turmoil.count(*COUNTED)) < disruptions:
        if outages:
            share, role, kind, seconds = outages[0]
            chosen = turmoil.of_role(role)[:2]
            if dealt >= share * disruptions and all(part.ready for part in chosen):
                del outages[0]
                for part in chosen:
                    turmoil.disrupt(part, kind, seconds)
                script.plant(canaries_of(0)[len(outages)])  # on the first shipper, which is among the chosen
        turmoil.deal()
        script.play(min(dealt / disruptions, 1))
        turmoil.wait(dice.uniform(0, 2 * PAUSE_S))


def start_programs(stack, folder, nodes, shared, env):
    """The history's comes first."""
    programs = []

    def start(role, command, disk_mb=0):
        name = f"{role}{len(programs)}"
        host = sandbox.Host(len(programs))
        disk = disk_mb and stack.enter_context(closing(sandbox.Disk(folder / name, disk_mb)))
        own = {"KERNWATCH_LISTEN": host.address, "KERNWATCH_STATE_DIR": str(folder / name)}
        programs.append(parts.Program(role, folder / name, command, env | own, host, disk))
        stack.callback(programs[-1].kill)

    start("history", [*KERNWATCH, "serve", "--port", API_PORT], disk_mb=64)
    start("worker", [*KERNWATCH, "process"])
    start("worker", [*KERNWATCH, "process"])
    start("sink", [*KERNWATCH, "deliver"])
    for first in range(0, nodes, NODES_A_PROCESS):
        numbers = list(range(nodes)[first : first + NODES_A_PROCESS])
        options = json.dumps(shared | {"numbers": numbers, "canaries": canaries_of(first)})
        start("shipper", [sys.executable, "-m", "tests.chaos.shippers", options], disk_mb=1)
    return programs


def settings(receiver):
    hook = {"TYPE": "webhook", "URL": receiver.url, "SEVERITY": "info", "REPLAY": "true"}
    tree = {f"SINKS__HOOK__{key}": value for key, value in hook.items()} | {
        "WORKER__SESSION_S": 4,
        "SHIP__HEARTBEAT_S": HEARTBEAT_S,
        "HISTORY__UNSEEN_AFTER_S": UNSEEN_AFTER_S,
        "HISTORY__NO_AUTH": "true",
    }
    return {f"KERNWATCH_{key}": str(value) for key, value in tree.items()}


def drain(turmoil, receiver, expected, flock):
    heard, heard_at = 0, time.monotonic()
    while time.monotonic() - heard_at < DRAIN_S:
        turmoil.wait(2)
        events = receiver.events
        found = verdict.compare(expected, events)
        if not found["missing"] and not found["wrong fleet incidents"] and not unreported(flock, events):
            break
        if len(events) > heard:
            heard, heard_at = len(events), time.monotonic()
    turmoil.wait(5)  # for anything that should not come
