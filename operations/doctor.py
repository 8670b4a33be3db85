"""What `doctor` checks. Each check goes through the code that the service would use."""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager

from kernwatch.model.errors import ConfigError, KernwatchError
from kernwatch.model.settings.root import Settings
from kernwatch.model.text import counted
from kernwatch.operations.check.results import Result, skipped
from kernwatch.operations.doctor_kafka import examine_kafka
from kernwatch.parsers.policy import load_policy
from kernwatch.parsers.rules.lint import review
from kernwatch.runtime.machine import state_path
from kernwatch.shippers.access import unreadable
from kernwatch.shippers.kmsg import DEVICE, Kmsg
from kernwatch.shippers.source import LogSource, open_journal, open_source
from kernwatch.sinks.contracts import View
from kernwatch.sinks.direct import check_sinks
from kernwatch.sinks.factory import sections_of
from kernwatch.sinks.label_warnings import filter_warnings


def examine(settings: Settings) -> dict[str, Result]:
    kafka, view = examine_kafka(settings)
    return {
        "settings": _tried(lambda: _settings(settings)),
        "state": _tried(lambda: _state(settings)),
        "log": _tried(lambda: _log(settings)),
        "extras": _extras(settings),
        **kafka,
        **_sinks(settings),
        **_filters(settings, view),
    }


def _settings(settings: Settings) -> Result:
    with _captured_warnings() as logged:
        policy = load_policy(settings)
    found, notes = review(policy)
    problems = list(dict.fromkeys([*logged, *found]))
    if problems:
        return Result("warning", [*problems, *notes])
    passed = ["the keys, patterns and inventory load" if settings.inventory else "they load"]
    for name, keys in settings.rules.patterns.items():
        tried = len(keys.samples) + len(keys.clearing_samples) + len(keys.near_misses)
        passed += [f"pattern {name} is right about {counted(tried, 'example line')}"] * bool(tried)
    return Result("pass", [*passed, *notes])


@contextmanager
def _captured_warnings() -> Iterator[list[str]]:
    """What a service would log at its start belongs in the table, and only there."""
    warnings: list[str] = []

    def capture(record: logging.LogRecord) -> bool:
        warnings.append(record.getMessage())
        return False

    logger = logging.getLogger(load_policy.__module__)
    logger.addFilter(capture)
    try:
        yield warnings
    finally:
        logger.removeFilter(capture)


def _extras(settings: Settings) -> Result:
    """What a shipper can never read here is unknown, which is no fault."""
    found = unreadable(settings)
    if problems := [problem for _, problem in found if problem]:
        return Result("skipped", problems)
    return _passed(f"a shipper can read: {', '.join(what for what, _ in found)}")


def _state(settings: Settings) -> Result:
    folder = state_path(settings).absolute()
    nearest = next(path for path in (folder, *folder.parents) if os.access(path, os.F_OK))
    if not nearest.is_dir() or not os.access(nearest, os.W_OK | os.X_OK):
        raise ConfigError(f"cannot write in {nearest}; choose another --state-dir.")
    return _passed(f"{folder} can be written")


def _log(settings: Settings) -> Result:
    if settings.kmsg:
        with closing(open_source(settings)) as source:  # a read would take records out of a FIFO
            return _passed(f"{source.name} can be read")
    try:
        with closing(open_journal(settings)) as source:
            return _journal(source)
    except ConfigError as unusable:
        if settings.journal_dir:
            raise
        return _device(str(unusable))


def _journal(source: LogSource) -> Result:
    while (reading := source.read()) and reading.behind:
        if reading.items:
            return _passed(f"{source.name} has lines to ship")
    return Result("warning", [f"{source.name} has no kernel lines; check --journal-dir."])


def _device(why_not_the_journal: str) -> Result:
    try:
        Kmsg(DEVICE, None).close()
    except ConfigError as error:
        return Result("fatal", [why_not_the_journal, str(error), "Only `ship` and `watch` need either."])
    return Result("pass", [f"{DEVICE} can be read", f"The journal is not used, as {why_not_the_journal}"])


def _sinks(settings: Settings) -> dict[str, Result]:
    try:
        if not sections_of(settings):
            return {"sinks": skipped("there is none")}
    except ConfigError as error:
        return {"sinks": _failed(error)}
    return {
        f"sink {name}": _unreached(name, problem) if problem else _passed("it is in reach")
        for name, problem in check_sinks(settings)
    }


def _filters(settings: Settings, view: View | None) -> dict[str, Result]:
    warnings = filter_warnings(settings, view) if view and view.nodes else []
    return {"labels": Result("warning", warnings)} if warnings else {}


def _unreached(name: str, problem: str) -> Result:
    fix = f"Check its settings and the receiver; `kernwatch test-sink {name.partition('.')[0]}` tries it out."
    return Result("fatal", [problem, fix])


def _tried(look: Callable[[], Result]) -> Result:
    try:
        return look()
    except KernwatchError as error:
        return _failed(error)


def _passed(what: str) -> Result:
    return Result("pass", [what])


def _failed(error: KernwatchError) -> Result:
    return Result("fatal", [str(error)])
