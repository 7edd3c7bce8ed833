"""From a path, bytes or text to a program, and back to a file."""

import codecs
import gzip
import os
import re
import zlib
from pathlib import Path

from tfcompkit.formats.mlir.reader import read_mlir
from tfcompkit.formats.mlir.writer import to_mlir
from tfcompkit.ir.errors import InputError, Source
from tfcompkit.ir.matching import with_facts_of
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import checked

OTHER_FORMATS = {
    rb"ML\xefR": "MLIR bytecode. Print it as text first, with `tf-opt FILE`",
    rb"\s*HloModule": "XLA HLO",
    rb"(\s++|#.*+)*+(node|library|meta_graphs|saved_model_schema_version) *[{:]": "a text GraphDef or SavedModel. "
    "Convert it first, with tf.mlir.experimental.convert_graph_def",
}


def load(
    source: str | bytes | os.PathLike[str], *, name: str | None = None, facts_from: Program | None = None
) -> Program:
    """Read TensorFlow MLIR from a file (gzipped or not), from bytes, or from the text itself.

    A string is text if it has a line break or a brace and no file has that name. `name` is what errors call it.
    Text holds no landmarks or changed facts; `facts_from` carries them over from an earlier form of the program.

    >>> import tfcompkit as tk
    >>> tk.load('func.func @f() { "tf.NoOp"() : () -> ()  return }')
    Program: 1 op in @f
    >>> try: tk.load('func.func @f() { return %x : tensor<f32> }')
    ... except tk.InputError as error: print(error.line, error.column, error.message)
    1 25 %x is not defined: expected a value from this function, above this op
    """
    program = read_mlir(_source(source, name))
    return program if facts_from is None else with_facts_of(program, checked(facts_from))


def _source(source: str | bytes | os.PathLike[str], name: str | None) -> Source:
    if not isinstance(source, str | bytes | os.PathLike):
        raise InputError(f"a {type(source).__name__} cannot be loaded: expected a path, or MLIR as text or bytes")
    if isinstance(source, str) and re.search("[\n{]", source) and not os.path.isfile(source):
        return Source(name or "<text>", source.removeprefix("\ufeff"))
    if not isinstance(source, bytes):
        name = name or os.fspath(source)
        try:
            source = Path(source).expanduser().read_bytes()
        except (OSError, ValueError) as error:
            raise InputError(f"cannot read this file: {getattr(error, 'strerror', error)}", name) from None
    return Source(name or "<bytes>", _text(source, name or "<bytes>"))


def _text(data: bytes, name: str) -> str:
    if data.startswith(b"\x1f\x8b"):
        try:
            data = gzip.decompress(data)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"expected a whole gzip file, but it is damaged: {error}", name) from None
    for pattern, what in OTHER_FORMATS.items():
        if re.match(pattern, data[:4096]):
            start = Source(name, data[:4096].decode(errors="replace"))
            raise start.error(0, f"expected TensorFlow MLIR as text, but this is {what}")
    utf16 = data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    if not utf16 and b"\0" in data[:4096]:
        raise InputError("expected TensorFlow MLIR as text, but this is binary data", name)
    # MLIR strings hold bytes, so one that is not UTF-8 is carried through as it is.
    return data.decode("utf-16", "replace") if utf16 else data.decode("utf-8-sig", "surrogateescape")


def save(program: Program, path: str | os.PathLike[str]) -> None:
    """Write a program as MLIR text, gzipped if the name ends in .gz. A file that is there is replaced."""
    data = to_mlir(program).encode(errors="surrogateescape")
    write_whole(path, gzip.compress(data, mtime=0) if os.fspath(path).endswith(".gz") else data)


def write_whole(path: str | os.PathLike[str], data: bytes) -> None:
    """Write a file whole or not at all."""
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
