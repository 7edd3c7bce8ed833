"""XLA's snapshot of one run: a module, with the arguments that it was given and its result."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from tfcompkit.formats import disk, foreign
from tfcompkit.formats.files import load
from tfcompkit.formats.hlo.proto import messages
from tfcompkit.formats.hlo.proto.values import value_of
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo.text import Misfit
from tfcompkit.ir.program import Program

KIND = "HloSnapshot"


class Snapshot(NamedTuple):
    program: Program
    inputs: list[Any]
    result: Any  # None if XLA wrote none


def _as_snapshot(data: bytes) -> str | bytes | None:
    """As binary or as text, whichever it is a snapshot in."""
    if messages.kind_of(data) == KIND:
        return data
    text = disk.decoded(data)
    return text if messages.kind_of(text) == KIND else None


def recorded_values(path: str | os.PathLike[str]) -> tuple[list[Any], Any] | None:
    """The arguments and the result, or None if this is no snapshot's file."""
    file = Path(path).expanduser()
    if not os.path.isfile(file) or not _as_snapshot(disk.head(file, foreign.HEAD)):
        return None
    message = messages.decoded(_as_snapshot(disk.read(file, str(path))) or b"", KIND, str(path))
    try:
        return [*map(value_of, message.arguments)], value_of(message.result) if message.HasField("result") else None
    except Misfit as misfit:
        raise InputError(f"in the values of this {KIND}: {misfit.message}", str(path)) from None


def snapshot(path: str | os.PathLike[str]) -> Snapshot:
    """Read a file that `--xla_dump_hlo_snapshots` wrote: its `program`, the `inputs` of that run, and XLA's `result`.

    >>> import tempfile, pathlib, tfcompkit as tk
    >>> text = '''hlo { hlo_module { name: "same" computations { name: "main"
    ...             instructions { name: "x" opcode: "parameter" shape { element_type: F32 } } } } }
    ...           arguments { shape { element_type: F32 } f32s: 2 }'''
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     _ = pathlib.Path(folder, "run.pbtxt").write_text(text)
    ...     program, inputs, result = tk.snapshot(f"{folder}/run.pbtxt")
    >>> float(tk.run(program, inputs).results[0])
    2.0
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"expected a snapshot's path, but this is a {type(path).__name__}")
    program = load(path)
    values = recorded_values(path)
    if values is None:
        raise InputError(f"this has no arguments: expected an {KIND}, from --xla_dump_hlo_snapshots", program.file)
    return Snapshot(program, *values)
