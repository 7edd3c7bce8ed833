"""Bytes from and to files, gzipped or not."""

import gzip
import os
import zlib
from pathlib import Path

from tfcompkit.ir.errors import InputError


def read(path: Path, name: str) -> bytes:
    try:
        return unzipped(path.read_bytes(), name)
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(f"cannot read this file: {getattr(error, 'strerror', error)}", name) from None


def unzipped(data: bytes, name: str) -> bytes:
    try:
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b") else data
    except (OSError, EOFError, zlib.error) as error:
        raise InputError(f"expected a whole gzip file, but it is damaged: {error}", name) from None


def name_of(path: object) -> str:
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected the name of a file to write, but this is a {type(path).__name__}")
    return str(os.fspath(path))


def write(path: str | os.PathLike[str], data: bytes) -> None:
    """Write a file whole or not at all, gzipped if its name ends in .gz."""
    data = gzip.compress(data, mtime=0) if os.fspath(path).endswith(".gz") else data
    target = Path(os.path.realpath(Path(path).expanduser()))
    partial = target.parent / f".{target.name}.{os.getpid()}.partial"
    try:
        if Path(path).exists() and not Path(path).is_file():  # a pipe or a device must not be replaced
            Path(path).write_bytes(data)
            return
        try:
            partial.write_bytes(data)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"cannot write this file: {error.strerror}", os.fspath(path)) from None
