"""Run these first after upgrading Faust or aiokafka: a failure names the member that has gone."""

import ast
import inspect
import re
from pathlib import Path

import faust
import pytest
from aiokafka import AIOKafkaConsumer
from aiokafka.consumer.fetcher import Fetcher
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.consumer.subscription_state import Assignment, SubscriptionState, TopicPartitionState
from faust.tables.recovery import Recovery
from faust.transport.drivers.aiokafka import AIOKafkaConsumerThread, Consumer

from kernwatch.stream_app.worker import faust_internals

USED = {
    faust.App: ["_create_directories"],
    Consumer: [
        "_drain_messages",
        "_get_active_partitions",
        "_is_changelog_tp",
        "_new_consumer_thread",
        "_thread",
        "_to_message",
    ],
    AIOKafkaConsumerThread: ["_consumer", "_create_consumer", "thread_loop", "time_started"],
    Recovery: ["actives_for_table"],
    AIOKafkaConsumer: ["_coordinator", "_fetcher", "_subscription"],
    GroupCoordinator: [
        "_coordination_task",
        "_do_heartbeat",
        "_pending_exception",
        "ensure_coordinator_known",
        "generation",
    ],
    Fetcher: ["_fetch_max_wait_ms", "_fetch_min_bytes"],
    SubscriptionState: ["subscription"],
    Assignment: ["state_value", "tps"],
    TopicPartitionState: ["_position", "highwater"],
}
MEMBERS = [(owner, name) for owner, names in USED.items() for name in names]
PRIVATE = {name for _, name in MEMBERS if name.startswith("_")}
INTERNALS = Path(faust_internals.__file__)


def has_member(owner, name):
    """Whether the class defines it, or one of its methods assigns it."""
    sources = (inspect.getsource(base) for base in owner.__mro__ if base.__module__ != "builtins")
    return hasattr(owner, name) or any(re.search(rf"self\.{name}(: .*)? = ", source) for source in sources)


def private_names(path):
    nodes = list(ast.walk(ast.parse(path.read_text())))
    names = {node.attr for node in nodes if isinstance(node, ast.Attribute)}
    names |= {node.name for node in nodes if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef)}
    return {name for name in names if re.match("_[a-z]", name)}


@pytest.mark.parametrize(("owner", "name"), MEMBERS)
def test_the_library_still_has_the_member(owner, name):
    assert has_member(owner, name), (
        f"{owner.__module__}.{owner.__name__} has lost {name}; see {INTERNALS.name}"
    )


def test_a_member_that_is_gone_would_be_noticed():
    assert not has_member(Fetcher, "_fetch_max_wait")


def test_every_private_member_in_use_is_listed_here():
    assert private_names(INTERNALS) == PRIVATE


def test_no_other_file_of_the_worker_uses_them():
    others = set(INTERNALS.parent.glob("*.py")) - {INTERNALS}
    own = {"_consumer"}  # also the name of an attribute of AgentRunner
    assert {path.name: used for path in others if (used := private_names(path) & PRIVATE - own)} == {}
