"""Counts the kernel's lines that no rule reads and that look like trouble, by their templates."""

import string
from collections import Counter, defaultdict
from collections.abc import Callable
from typing import NamedTuple

from kernwatch.model.batches import KERNEL
from kernwatch.parsers.logfiles.entries import Entry
from kernwatch.parsers.logfiles.summary import UnknownLine
from kernwatch.parsers.prefilter import Word
from kernwatch.parsers.templates import ERROR_LEVEL, TROUBLE_WORDS, looks_like_trouble, template

MOST_KINDS = 1000
REMEMBERED_SHAPES = 10_000
SHAPE_BYTES = 2000

# What the prefilter looks for: the words, and each form's spelling of the levels from `emerg` to `err`.
_LEVEL_FORMS = ("\n<{}>", "\n{},", '"PRIORITY":"{}"', '"PRIORITY": "{}"', '"PRIORITY" : "{}"')
# Many lines say "default", so "fault" is searched for with the character before it.
WORDS = [
    *(Word(word) for word in TROUBLE_WORDS if word != "fault"),
    *(Word(f"{before}fault") for before in f" \t\n{string.punctuation}"),
    *(Word(form.format(level)) for form in _LEVEL_FORMS for level in range(ERROR_LEVEL + 1)),
    *(Word(f"kern  :{name}") for name in ("emerg", "alert", "crit", "err")),
]

_HEX_DIGITS = b"0123456789abcdef"


class Origin(NamedTuple):
    """A log: a file without its rotation, and which part of it."""

    path: str
    section: str = ""


class _KindCount:
    def __init__(self, first: Entry) -> None:
        self.first = first
        self.count = 0


class UnknownLines:
    """Making a template is slow, so it is done once for each *shape*: a line without its hex digits."""

    def __init__(self) -> None:
        self._tallies: dict[Origin, dict[str, _KindCount]] = defaultdict(dict)  # by template
        self._kinds: dict[str, str] = {}  # each template, so that one copy of it is kept
        self._shapes: dict[bytes, str | None] = {}  # None for what is no trouble

    def add_lines(self, lines: list[bytes], origin: Origin, read: Callable[[bytes], Entry]) -> None:
        """Lines as the file has them, in which the prefilter found a word and no rule's literal."""
        if not lines:
            return
        shapes = b"\n".join(lines).translate(None, _HEX_DIGITS).split(b"\n")
        tallies, first = self._tallies[origin], 0
        for shape, count in Counter(shapes).items():  # in the order of their first lines
            first = shapes.index(shape, first)
            if shape not in self._shapes:
                self._learn(shape, read(lines[first]))
            if kind := self._shapes[shape]:
                tally = tallies.get(kind) or tallies.setdefault(kind, _KindCount(read(lines[first])))
                tally.count += count

    def add_entry(self, entry: Entry, node: str) -> None:
        """A line that holds a rule's literal, but is not that rule's."""
        shape = b"%r %s" % (entry.level, entry.text.encode(errors="replace").translate(None, _HEX_DIGITS))
        if shape not in self._shapes:
            self._learn(shape, entry)
        if kind := self._shapes[shape]:
            first = Entry(entry.text, host=node)
            self._tallies[Origin("", node)].setdefault(kind, _KindCount(first)).count += entry.times

    def kinds(self, nodes_of: Callable[[Origin, Entry], list[str]]) -> list[UnknownLine]:
        """A node's logs repeat each other, so for each node the log with the highest count speaks."""
        counts: dict[str, dict[str, int]] = defaultdict(dict)
        examples: dict[str, tuple[str, str]] = {}
        for origin, tallies in self._tallies.items():
            for kind, tally in tallies.items():
                for node in nodes_of(origin, tally.first):
                    counts[kind][node] = max(counts[kind].get(node, 0), tally.count)
                    examples.setdefault(kind, (tally.first.text.strip().partition("\n")[0], node))
        return [UnknownLine(*example, sum(counts[kind].values())) for kind, example in examples.items()]

    def _learn(self, shape: bytes, entry: Entry) -> None:
        if len(self._shapes) >= REMEMBERED_SHAPES or len(shape) > SHAPE_BYTES:
            self._shapes.clear()
        kind = None
        if entry.source == KERNEL and not entry.synthetic and looks_like_trouble(entry.text, entry.level):
            kind = template(entry.text)
            kind = (
                self._kinds.setdefault(kind, kind) if len(self._kinds) < MOST_KINDS else self._kinds.get(kind)
            )
        self._shapes[shape] = kind
