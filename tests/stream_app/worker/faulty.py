"""`faulty.py FAULT ARGUMENTS…` runs kernwatch with one fault patched into its worker."""

import asyncio
import os
import signal
import sys
import time

from aiokafka import client

from kernwatch.cli.main import main
from kernwatch.runtime.kafka.writer import Writer
from kernwatch.stream_app.processor import Processor
from kernwatch.stream_app.worker.consumer import SafeConsumer

write, finish, process = Writer.write, SafeConsumer.finish, Processor.process
consumers = set()


def at_first_write(topic, fault):
    """Run `fault(writer, records)` just before an agent's first write to the topic."""

    async def faulty_write(writer, records):
        is_tick = any(record.topic.endswith(".logs") for record in records)  # it writes a status too
        if not is_tick and any(record.topic.endswith(topic) for record in records):
            Writer.write = write
            await fault(writer, records)
        await write(writer, records)

    Writer.write = faulty_write


async def crash(*_):
    """Commit whatever the worker would allow first, which is the worst moment for it."""
    for consumer in consumers:
        await consumer.commit()
    os.kill(os.getpid(), signal.SIGKILL)


async def crash_unacknowledged(writer, records):
    writer._send(records[0], print)
    await crash()


async def crash_acknowledged(writer, records):
    await write(writer, records)
    await crash()


async def hang(*_):
    print("hanging", flush=True)
    await asyncio.Event().wait()


async def block(*_):
    time.sleep(3600)


async def stall(*_):
    print("stalling", flush=True)
    os.kill(os.getpid(), signal.SIGSTOP)


def never_commit():
    async def commit(*_, **__):
        return False

    SafeConsumer.commit = commit


def break_engine():
    def faulty_process(processor, stored, parsed):
        return 1 / 0 if parsed.header.node == "cursed" else process(processor, stored, parsed)

    Processor.process = faulty_process


def slow_engine():
    def slow_process(processor, stored, parsed):
        time.sleep(0.01)
        return process(processor, stored, parsed)

    Processor.process = slow_process


def refuse_connections():
    """Until SIGUSR1, and only aiokafka's: as if the network went just after librdkafka checked the topics."""
    connect = client.create_conn

    async def refuse(*_, **__):
        print("refused", flush=True)
        raise ConnectionRefusedError

    client.create_conn = refuse
    signal.signal(signal.SIGUSR1, lambda *_: setattr(client, "create_conn", connect))


FAULTS = {
    "crash after step": lambda: at_first_write(".events", crash),
    "crash after send": lambda: at_first_write(".events", crash_unacknowledged),
    "crash after ack": lambda: at_first_write(".node-state", crash),
    "crash after state": lambda: at_first_write(".node-state", crash_acknowledged),
    "never commit": never_commit,
    "slow changelog": lambda: at_first_write(".node-state", hang),
    "blocked loop": lambda: at_first_write(".events", block),
    "stall at status": lambda: at_first_write(".status", stall),
    "stall at state": lambda: at_first_write(".node-state", stall),
    "slow engine": slow_engine,
    "broken engine": break_engine,
    "refused connections": refuse_connections,
}


def noting_finish(consumer, messages):
    consumers.add(consumer)
    finish(consumer, messages)


if __name__ == "__main__":
    SafeConsumer.finish = noting_finish
    FAULTS[sys.argv.pop(1)]()
    main()
