"""The agent of the logs topic: a batch steps its node, and a tick steps those that fell silent."""

import logging
from collections import defaultdict
from collections.abc import Collection

from kernwatch.model import batches, fleet
from kernwatch.model.batches import Header, Maintenance, Silence, encode_row
from kernwatch.model.census import CensusTaker, traits_of
from kernwatch.model.coverage import PartitionReport
from kernwatch.model.errors import BadRecord, ConfigError
from kernwatch.model.events import FLEET, NodeStatus
from kernwatch.model.fleet import FleetRecord, LostLogs, Roster
from kernwatch.model.policy import Policy
from kernwatch.model.settings.root import Settings
from kernwatch.model.times import micros
from kernwatch.parsers.batches import BatchReader, Parsed
from kernwatch.runtime.kafka.partitioning import key_hash
from kernwatch.runtime.kafka.writer import KafkaRecord
from kernwatch.stream_app.engine.fleet import concerns_fleet
from kernwatch.stream_app.engine.restoring import restored_state
from kernwatch.stream_app.engine.state import STATE
from kernwatch.stream_app.engine.step import status_of
from kernwatch.stream_app.node_gauges import NodeGauges
from kernwatch.stream_app.processor import BatchResult, Processor
from kernwatch.stream_app.topics import node_state_topic, parted_from_state
from kernwatch.stream_app.worker.agent import (
    AgentOutput,
    States,
    dead_letter,
    event_record,
    fleet_record,
    status_record,
)
from kernwatch.stream_app.worker.continuity import Interruption
from kernwatch.stream_app.worker.silence import SilenceTracker

log = logging.getLogger(__name__)

NAMED_ROWS = 3  # how many bad rows a dead letter's reason names


class NodeAgent:
    name = "worker"

    def __init__(self, settings: Settings, policy: Policy, partitions: int) -> None:
        self.topic = settings.topics.logs
        self.state_topic = node_state_topic(settings.topics)
        self._topics = settings.topics
        self._partitions = partitions
        self._reader = BatchReader(settings.rules.patterns)
        self.use(policy)
        self._gauges = NodeGauges()
        self._routine: dict[str, bool] = {}  # of each node with a state on its way: see `BatchResult`
        self._census: defaultdict[int, CensusTaker] = defaultdict(CensusTaker)
        # For each partition that lost batches and has not caught up since, the nodes first heard meanwhile.
        self._met_after_gap: dict[int, set[str]] = {}
        interval, timeout = micros(settings.worker.tick_s), micros(settings.rules.fleet.silent_after_s)
        self._valid_for = max(micros(settings.worker.behind_after_s), 3 * interval)
        self._silence: defaultdict[int, SilenceTracker] = defaultdict(
            lambda: SilenceTracker(interval, timeout)
        )

    def use(self, policy: Policy) -> None:
        self.policy = policy
        self._processor = Processor(policy)

    def report(self, partition: int, lag: int = 0) -> PartitionReport | None:
        """None until a tick of the partition has come back. Lines take `lag` to reach the logs topic."""
        tracker = self._silence[partition]
        if tracker.last_tick is None:
            return None
        live, silent = tracker.counts
        rows = self.policy.inventory
        return PartitionReport(
            partition=partition,
            partitions=self._partitions,
            judged_through=tracker.last_tick - lag,
            valid_for=self._valid_for,
            live=live,
            silent=silent,
            without_log=len(tracker.without_log),
            in_inventory=len(set(map(rows.name_of, tracker.nodes)) - {None}) if rows else 0,
            inventory=len(rows),
        )

    def handle(self, record: KafkaRecord, states: States) -> AgentOutput:
        parsed = self._reader.read(record.value)
        node = parsed.header.node
        if node == FLEET:
            return self._tick(record, states)
        self._check_partition(record, node)
        if parsed.header.boot:
            self._silence[record.partition].heard_from(node)
            if record.partition in self._met_after_gap and not states.get(node):
                self._met_after_gap[record.partition].add(node)
        output = self._output(node, self._process(states.get(node), parsed))
        if parsed.errors:
            reason = f"the good rows were used, but not {'; '.join(parsed.errors[:NAMED_ROWS])}"
            output.records.append(dead_letter(self._topics, record, reason))
        return output

    def end_round(self) -> AgentOutput:
        return AgentOutput()

    def restore(self, interruption: Interruption, states: States) -> AgentOutput:
        first, output = interruption.first, AgentOutput()
        known = {
            node: stored for node in self._silence[first.partition].nodes if (stored := states.get(node))
        }
        if (published := interruption.statuses) is not None:
            output.records += [
                status_record(self._topics, node, self.status(known[node]))
                for node in known.keys() - published
            ]
            for node in published.keys() - known.keys() - {FLEET} if interruption.states_may_be_lost else ():
                if self._home(node) == first.partition:
                    output.states[node] = known[node] = encode_row(
                        restored_state(published[node], first.wall)
                    )
        if output.states:
            log.warning(
                "Restored %d nodes of partition %d from their status.", len(output.states), first.partition
            )
        if self._topics.events in interruption.remade:
            events = [event for stored in known.values() for event in self.status(stored).incidents]
            output.records += [event_record(self._topics, event) for event in events]
        if interruption.skipped:
            log.warning("Batches of partition %d were deleted before a worker read them.", first.partition)
            self._met_after_gap[first.partition] = set()
            output.records.append(self._lost_logs(known, States(known), first.wall))
        return output

    def status(self, state: bytes) -> NodeStatus:
        return status_of(STATE.decode(state))

    def on_stored(self, key: str, partition: int, state: bytes | None) -> None:
        if self._routine.pop(key, False):
            return
        if state is None:
            self._silence[partition].forget(key)
            self._gauges.count(key, None)
            self._census[partition].count(key, None)
        elif self._home(key) != partition:
            raise ConfigError(parted_from_state(self._topics))
        else:
            decoded = STATE.decode(state)
            self._silence[partition].track(decoded)
            self._gauges.count(key, status_of(decoded))
            self._census[partition].count(key, traits_of(decoded.labels, decoded.driver, decoded.kernel))

    def reset(self) -> None:
        self._processor = Processor(self.policy)  # it remembers nodes that may have moved away
        self._routine.clear()
        self._silence.clear()
        self._census.clear()
        self._met_after_gap.clear()
        self._gauges.clear()

    def _check_partition(self, record: KafkaRecord, node: str) -> None:
        """In any other partition, a batch could overtake the node's others or start a second state for it."""
        if record.key != node.encode():
            raise BadRecord(f"the record's key must be its node, {node}")
        expected = self._home(node)
        if record.partition != expected:
            raise BadRecord(
                f"{node} belongs in partition {expected}, not {record.partition}; use the murmur2 partitioner"
            )

    def _output(self, node: str, result: BatchResult) -> AgentOutput:
        records = []
        for event in result.events:
            records.append(event_record(self._topics, event))
            if concerns_fleet(event, self.policy):
                records.append(fleet_record(self._topics, FleetRecord(v=fleet.VERSION, event=event)))
        if result.status or (result.changed and result.state is None):
            records.append(status_record(self._topics, node, result.status))
        return AgentOutput(records, {node: result.state} if result.changed else {})

    def _tick(self, tick: KafkaRecord, states: States) -> AgentOutput:
        """A replayed tick may decide differently, so one tick stores a silence and the next publishes it."""
        tracker = self._silence[tick.partition]
        roster = Roster(
            tick.partition, tick.wall, tracker.roster, self._census[tick.partition].census()
        ).trimmed()
        output = AgentOutput([fleet_record(self._topics, FleetRecord(v=fleet.VERSION, roster=roster))])
        if met := self._met_after_gap.pop(tick.partition, None):
            output.records.append(self._lost_logs(met, states, tick.wall))
        for node in tracker.newly_silent():
            if state := states.get(node):
                output.records.append(status_record(self._topics, node, self.status(state)))
        ending = tracker.out_of_maintenance(tick.wall)
        for node in ending:
            if (
                (stored := states.get(node))
                and (order := STATE.decode(stored).maintenance)
                and order.until <= tick.wall
            ):
                ended = self._output(node, self._tell(node, stored, Maintenance(wall=order.until, until=0)))
                output.records += ended.records
                output.states |= ended.states
        for node in tracker.tick(tick.wall):
            if node not in ending:
                output.states[node] = self._tell(node, states.get(node), Silence(wall=tick.wall)).state
        return output

    def _tell(self, node: str, stored: bytes | None, item: Silence | Maintenance) -> BatchResult:
        return self._process(stored, Parsed(Header(v=batches.VERSION, node=node), [item]))

    def _process(self, stored: bytes | None, parsed: Parsed) -> BatchResult:
        result, node = self._processor.process(stored, parsed), parsed.header.node
        if result.changed:
            self._routine[node] = result.is_routine and self._routine.get(node, True)
        return result

    def _lost_logs(self, nodes: Collection[str], states: States, wall: int) -> KafkaRecord:
        few = len(nodes) < self.policy.rules.fleet.silent_nodes
        stored = {node: states.get(node) for node in sorted(nodes)}
        labels = {node: STATE.decode(state).labels if few and state else {} for node, state in stored.items()}
        return fleet_record(self._topics, FleetRecord(v=fleet.VERSION, lost_logs=LostLogs(wall, labels)))

    def _home(self, node: str) -> int:
        return key_hash(node) % self._partitions
