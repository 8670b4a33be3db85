"""Lines that divide a file into logs: a bug report's headings, host headers, and a crash dump's parts."""

from typing import NamedTuple

from kernwatch.model.errors import ConfigError
from kernwatch.parsers.logfiles.entries import compiled

_FAILURES = (
    "read kernel buffer failed",
    "ssh: connect to",
    "ssh: Could not",
    "exited with exit",
    "UNREACHABLE!",
)
LITERALS = ("-" * 15, "==> ", " ===", " ###", " | rc=", "Panic#", "Oops#", *_FAILURES)

REPORT_SIGNS = (b"NVIDIA bug report", b"Scanning kernel log files")
REPORT_LITERALS = ("_" * 16, "/var/log/", "journalctl -b", "dmesg:", "uname: ", "Date: ", "*** /")
REPORT_LINE = (
    r"uname: +Linux (\S+).*|Date: (.+)|journalctl -b (-?\d+):|\*\*\* (/\S+)|_{16,}|dmesg:|/var/log/\S+:"
)

_RULE = r"-{15,16}"  # clush draws 15 dashes above and below a host list, and dshbak 16
_HOST_LIST = r"((?:[\w.,-]|\[[\d,-]++\])++)(?: \(\d+\))?"
_ECHOED_HOST = r"(?:={3,}|#{3,}) ([A-Za-z][\w.-]*\d[\w.-]*) (?:={3,}|#{3,})"  # from a shell loop
_ANSIBLE_HOST = r"([\w.-]+) \| [A-Z]+ \| rc=-?\d+ >>"
_FILE = r"==> (.+) <=="  # head and tail
_DUMP_PART = r"(?:Panic|Oops)#\d+ Part\d+"
_FAILURE = (
    r"(?:(?:clush|pdsh@\S+): )?(?:(\S+)(?::| \|) )??"
    r"((?:dmesg|ssh): .+|(?:ssh )?exited with exit code 255|UNREACHABLE)(?:! .*)?"
)


class LogSection(NamedTuple):
    """Whose lines follow a header."""

    hosts: tuple[str, ...] = ()
    path: str | None = None
    is_crash_dump: bool = False


def section_at(line: str, following: list[str]) -> LogSection | None:
    """The section that this line opens, given the two lines after it."""
    if compiled(_RULE).fullmatch(line) and following[1:] == [line]:
        listed = compiled(_HOST_LIST).fullmatch(following[0])
        return LogSection(_hosts(listed[1])) if listed else None
    if echoed := compiled(_ECHOED_HOST).fullmatch(line) or compiled(_ANSIBLE_HOST).fullmatch(line):
        return LogSection((echoed[1],))
    if file := compiled(_FILE).fullmatch(line):
        return LogSection(path=file[1])
    return LogSection(is_crash_dump=True) if compiled(_DUMP_PART).fullmatch(line) else None


def failure_in(line: str) -> tuple[str | None, str] | None:
    """If a parallel shell says here that it got no log: the host, where the line names it, and the reason."""
    failure = any(words in line for words in _FAILURES) and compiled(_FAILURE).fullmatch(line)
    return (failure[1], failure[2]) if failure else None


def _hosts(listed: str) -> tuple[str, ...]:
    if "[" not in listed:
        return tuple(filter(None, listed.split(",")))
    from kernwatch.parsers.host_lists import expand  # its library takes long to import

    try:
        return tuple(expand(listed))
    except ConfigError as error:
        raise ConfigError(f"in a header of the log, {error}") from None
