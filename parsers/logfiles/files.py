"""The files behind a path: the file itself, or those in a folder or an archive.

Archives are read as streams. No member is written to disk under its own name, so its name can do no harm.
"""

import importlib
import io
import os
import stat
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple, cast

from kernwatch.model import limits
from kernwatch.model.errors import ConfigError
from kernwatch.parsers.logfiles.file_names import is_never_a_log, rotation

STDIN = "-"
CHUNK_BYTES = 1 << 19  # small enough to stay in the CPU's cache through every pass

_COMPRESSED = {b"\x1f\x8b": "gzip", b"BZh": "bz2", b"\xfd7zXZ": "lzma"}
_UNSUPPORTED = {
    b"\x28\xb5\x2f\xfd": "is packed with zstd; pipe `zstdcat FILE` into `kernwatch scan -`",
    b"\x04\x22\x4d\x18": "is packed with lz4; pipe `lz4cat FILE` into `kernwatch scan -`",
    b"7z\xbc\xaf": "is a 7-Zip archive; unpack it and name the folder",
    b"Rar!\x1a": "is a RAR archive; unpack it and name the folder",
}


class File(NamedTuple):
    path: str  # of a member, with its archive's in front: logs.tar.gz/gpu-001/dmesg
    is_loose: bool  # the user named it, and so it has to be a log
    saved_s: float
    chunks: Iterator[bytes]  # decompressed; raises Unreadable where they break off
    descriptor: int | None = None  # if the chunks are a whole file on disk, as it is


class Unreadable(Exception):
    """Says what is wrong with a file, in words that follow its name."""


def files_at(path: str) -> Iterator[File]:
    """Read each before asking for the next."""
    if path != STDIN and Path(path).is_dir():
        return _folder(path)
    if path != STDIN and Path(path).is_char_device():
        raise ConfigError(f"{path} is a device; use `dmesg | kernwatch scan -`, or `kernwatch watch`.")
    return _on_disk(path, is_loose=True)


def _folder(path: str) -> Iterator[File]:
    """Links to folders are not followed, and only regular files are opened."""
    errors: list[OSError] = []
    count = 0
    for folder, folders, names in os.walk(path, onerror=errors.append):
        folders.sort()
        count += len(folders) + len(names)
        if count > limits.ARCHIVE_MEMBERS:
            raise ConfigError(f"{path} holds more than {limits.ARCHIVE_MEMBERS:,} files; scan it in parts.")
        for name in sorted(names, key=rotation):
            file = Path(folder, name)
            if not is_never_a_log(str(file.relative_to(path))) and os.path.isfile(file):  # noqa: PTH113
                yield from _on_disk(str(file), is_loose=False)
    for error in errors:
        yield _unreadable(error.filename, False, f"cannot be read: {error.strerror}")


def _on_disk(path: str, is_loose: bool) -> Iterator[File]:
    name = "stdin" if path == STDIN else path
    try:
        opened: AbstractContextManager[IO[bytes]]
        opened = nullcontext(sys.stdin.buffer) if path == STDIN else Path(path).open("rb")  # noqa: SIM115
    except OSError as error:
        if is_loose:
            raise ConfigError(f"cannot read {name}: {error.strerror}.") from None
        yield _unreadable(name, False, f"cannot be read: {error.strerror}")
        return
    with opened as stream:
        status = os.fstat(stream.fileno())
        is_file = stat.S_ISREG(status.st_mode)
        unpacker = _Unpacker(name, status.st_size if is_file else limits.PIPED_ARCHIVE_BYTES, is_loose)
        yield from unpacker.files(name, stream, status.st_mtime if is_file else time.time(), 0)


class _Unpacker:
    """Takes one file on disk apart, within limits that hold for all its layers together."""

    def __init__(self, name: str, size: int, is_loose: bool) -> None:
        self._name = name
        self._is_loose = is_loose
        self._most_bytes = limits.UNPACKED_BYTES + limits.UNPACKED_RATIO * size
        self._bytes = self._members = 0

    def files(
        self, path: str, given: IO[bytes], saved_s: float, depth: int, layers: int = 0
    ) -> Iterator[File]:
        """`depth` counts the archives around it, and `layers` the compression as well."""
        if layers > limits.ARCHIVE_LAYERS:
            raise ConfigError(
                f"{path} is packed more than {limits.ARCHIVE_LAYERS} layers deep; unpack it first."
            )
        stream, is_loose = cast(io.BufferedReader, given), self._is_loose and not depth
        try:
            head = stream.peek(512)
            if module := next((name for magic, name in _COMPRESSED.items() if head.startswith(magic)), None):
                with importlib.import_module(module).open(stream) as inner:
                    yield from self.files(path, inner, saved_s, depth, layers + 1)
            elif (is_zip := head.startswith((b"PK\x03\x04", b"PK\x05\x06"))) or head[257:262] == b"ustar":
                yield from self._archive(path, stream, is_zip, depth, layers)
            elif why := next((why for magic, why in _UNSUPPORTED.items() if head.startswith(magic)), None):
                yield _unreadable(path, is_loose, why)
            else:
                chunks = self._chunks(stream, layers > 0, depth > 0)
                is_on_disk = not layers and stream.seekable() and not stream.tell()
                yield File(path, is_loose, saved_s, chunks, stream.fileno() if is_on_disk else None)
        except _damage() as error:
            yield _unreadable(path, is_loose, f"cannot be unpacked: {error}; copy it again")

    def _archive(
        self, path: str, stream: io.BufferedReader, is_zip: bool, depth: int, layers: int
    ) -> Iterator[File]:
        from kernwatch.parsers.logfiles.archives import tar_members, zip_members

        members = zip_members(stream, self._count_bytes) if is_zip else tar_members(stream)
        try:
            for member in members:
                self._count_member(member.size)
                if member.open and not is_never_a_log(member.name):
                    inside = f"{path}/{member.name}"
                    yield from self._member(inside, member.open, member.saved_s, depth + 1, layers + 1)
        except _damage() as error:
            yield _unreadable(path, False, f"is damaged or cut off: {error}; copy it again")

    def _member(
        self, path: str, open_: Callable[[], IO[bytes]], saved_s: float, depth: int, layers: int
    ) -> Iterator[File]:
        try:
            stream = open_()
        except _damage(RuntimeError) as error:  # zipfile raises that for a password
            yield _unreadable(path, False, f"cannot be unpacked: {error}")
        else:
            with stream:
                yield from self.files(path, stream, saved_s, depth, layers)

    def _chunks(self, stream: io.BufferedReader, is_packed: bool, is_counted: bool) -> Iterator[bytes]:
        # A decompressor's `read` would throw away what it had gathered when it meets damage.
        read = partial(stream.read1 if is_packed else stream.read, CHUNK_BYTES)
        pieces, size = [], 0
        try:
            for piece in iter(read, b""):
                pieces.append(piece)
                size += len(piece)
                if size >= CHUNK_BYTES:
                    self._count_bytes(size * is_counted)
                    yield b"".join(pieces)
                    pieces, size = [], 0
        except _damage() as error:
            yield b"".join(pieces)
            raise Unreadable(f"cannot be unpacked: {error}; copy it again") from None
        yield b"".join(pieces)

    def _count_member(self, size: int) -> None:
        self._members += 1
        if self._members > limits.ARCHIVE_MEMBERS:
            raise ConfigError(
                f"{self._name} holds more than {limits.ARCHIVE_MEMBERS:,} files; scan it in parts."
            )
        self._count_bytes(size)

    def _count_bytes(self, size: int) -> None:
        self._bytes += size
        if self._bytes > self._most_bytes:
            raise ConfigError(
                f"{self._name} unpacks to more than {self._most_bytes / 1e9:,.0f} GB, far more than logs do; "
                "unpack what you need, and name the folder."
            )


def _unreadable(path: str, is_loose: bool, why: str) -> File:
    def chunks() -> Iterator[bytes]:
        yield b""
        raise Unreadable(why)

    return File(path, is_loose, 0, chunks())


def _damage(*more: type[Exception]) -> tuple[type[Exception], ...]:
    """An `except` clause calls this only once something is raised, so a plain scan imports none of these."""
    import lzma
    import tarfile
    import zipfile
    import zlib

    return OSError, EOFError, zlib.error, lzma.LZMAError, tarfile.TarError, zipfile.BadZipFile, *more
