"""Bytes from and to files, gzipped or not, and the text in them."""

import gzip
import io
import os
import re
import shutil
import sys
import zlib
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import BinaryIO

from tfcompkit.ir.errors import InputError
from tfcompkit.ir.limits import FILE_BYTES

GZIP = b"\x1f\x8b"
CHUNK = 2**16  # small enough to stay in the cache, which makes unpacking twice as fast
KEPT_UNMEASURED = 2**25  # more is unpacked only once it is known to be within the limit
PIECE = 2**10  # so much is unpacked at a time to be measured
MEMBER = re.compile(rb"\0*+(?=\x1f\x8b)")  # zeros may pad the one before
MOST_PACKED = 1032  # bytes that one byte of a gzip file can stand for
WIDE_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "utf_32", "utf_32_le", "utf_32_be"]


def read(path: Path, name: str) -> bytes:
    try:
        with path.open("rb") as file:
            size = within_limit(os.fstat(file.fileno()).st_size, name)
            return unzipped(file.read() if size else streamed(file, name), name)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read this file: {getattr(error, 'strerror', error)}", name) from None


def head(path: Path, size: int) -> bytes:
    """The start of a file, unpacked; nothing if it cannot be read."""
    try:
        with path.open("rb") as file:
            return (gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP) else file).read(size)
    except (OSError, EOFError, zlib.error):
        return b""


def within_limit(size: int, name: str, fault: str = "is too large") -> int:
    if size > FILE_BYTES.value:
        limit = f"{FILE_BYTES.value:,} bytes, unpacked"
        raise InputError(f"this input {fault}: expected at most {limit}. {FILE_BYTES.remedy}", name)
    return size


def _chunks(stream: io.BufferedIOBase | BinaryIO, name: str) -> Iterator[bytes]:
    size = 0
    while chunk := stream.read(CHUNK):
        size = within_limit(size + len(chunk), name)
        yield chunk


def streamed(stream: BinaryIO, name: str) -> bytes:
    """All of a pipe or a device, whose size is not known beforehand."""
    return b"".join(_chunks(stream, name))


def unzipped(data: bytes, name: str) -> bytes:
    if not data.startswith(GZIP):
        within_limit(len(data), name)
        return data
    try:
        chunks = _chunks(gzip.GzipFile(fileobj=io.BytesIO(data)), name)
        start = b"".join(islice(chunks, KEPT_UNMEASURED // CHUNK))
        if not next(chunks, b""):
            return start
        _measure(data, name)
        return gzip.decompress(data)
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"expected a whole gzip file, but it is damaged: {error}", name) from None


def _measure(data: bytes, name: str) -> None:
    """Refuse a gzip file that is past the limit, having unpacked as little as can prove it, and kept nothing.

    The file is a series of members. Each ends in its own size, modulo 4 GiB, so that is never too much.
    """
    if sys.platform == "emscripten":
        from zlib import decompressobj, error
    else:
        from zlib_ng.zlib_ng import decompressobj, error  # two to twenty times as fast

    stated = int.from_bytes(data[-4:], "little")
    if stated <= MOST_PACKED * len(data):
        within_limit(stated, name, "is too large by the size that it states, or else is cut off")
    total = at = 0
    while header := MEMBER.match(data, at):
        start = at = header.end()
        size = 0
        unpacker = decompressobj(16 + zlib.MAX_WBITS)
        while not unpacker.eof and (piece := data[at : at + PIECE]):
            try:
                size += len(unpacker.decompress(piece))
            except error as damage:  # type: ignore[misc]  # its stub calls the class an instance
                raise gzip.BadGzipFile(damage) from None
            at += len(piece) - len(unpacker.unused_data)
            within_limit(total + size, name)
        member = memoryview(data)[start:at]
        total += size
        while data.startswith(member, at):  # a copy need not be unpacked
            at += len(member)
            total = within_limit(total + size, name)


def decoded(data: bytes) -> str:
    """Text of one byte per unit is taken as UTF-8. Other bytes in it are kept: a program's strings may hold any."""
    from charset_normalizer import from_bytes

    guess = from_bytes(data, cp_isolation=["utf_8", "latin_1", *WIDE_ENCODINGS], preemptive_behaviour=False).best()
    encoding = guess.encoding if guess and guess.encoding in WIDE_ENCODINGS else "utf_8"
    return data.decode(encoding, "surrogateescape").removeprefix("\ufeff")


def name_of(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the name of a file to write, but this is a {type(path).__name__}")
    return str(os.fspath(path))


def is_named(path: object, *suffixes: str) -> bool:
    """Whether a file to write ends in one of these, in any case, and before any .gz."""
    return name_of(path).lower().removesuffix(".gz").endswith(suffixes)


def write(path: str | os.PathLike[str], data: bytes) -> None:
    """Write a file whole or not at all, gzipped if its name ends in .gz."""
    data = gzip.compress(data, mtime=0) if os.fspath(path).endswith(".gz") else data
    target = Path(os.path.realpath(Path(path).expanduser()))
    partial = target.parent / f".{target.name[:50]}.{os.getpid()}.partial"
    try:
        if Path(path).exists() and not Path(path).is_file():  # a pipe or a device must not be replaced
            Path(path).write_bytes(data)
            return
        try:
            partial.write_bytes(data)
            if target.exists():
                shutil.copymode(target, partial)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write this file: {error.strerror}", os.fspath(path)) from None
