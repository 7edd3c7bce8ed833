"""From a program to a file, in the format that its name asks for. A GraphDef takes the bridge's export."""

import os

from tfcompkit.formats import disk
from tfcompkit.formats.stablehlo import original
from tfcompkit.formats.text import to_text
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.program import Program
from tfcompkit.ir.queries import checked
from tfcompkit.ir.views import Op
from tfcompkit.systems.bridge.export import to_graphdef


def save(program: Program, path: str | os.PathLike[str]) -> None:
    """Write a program as MLIR or HLO text, or under a name in .pb or .pbtxt as a GraphDef; gzipped if .gz follows.

    A file that is there is replaced. Landmarks, changed facts, op types and resource kinds of your own, and the chosen
    signature, feeds and fetches are saved with it.
    What was read as StableHLO is saved as it was read, or under a name that ends in .hlo as HLO, which an edit needs.

    >>> import tempfile, tfcompkit as tk
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     tk.save(tk.example("tpu_embedding.flat"), f"{folder}/step.mlir.gz")
    ...     tk.load(f"{folder}/step.mlir.gz")
    Program: 11 ops in @__inference_run_13
    """
    checked(program, None)
    file = os.fspath(path)
    if not disk.is_named(file, ".pb", ".pbtxt"):
        disk.write(file, _text_for(program, file).encode(errors="surrogateescape"))
    elif program.dialect == "hlo":
        raise InputError("a GraphDef cannot hold HLO or StableHLO: expected a name such as model.hlo", file)
    elif os.path.basename(file).startswith("saved_model.pb"):
        raise InputError("this is a SavedModel's name, and a GraphDef is less: expected one such as model.pb", file)
    else:
        to_graphdef(program).save(file)


def _check_channels(program: Program, file: str) -> None:
    """An edit can give the halves of a transfer two channels, and such a text could not be read again."""
    for start, done in hlo.finished_by(program).items():
        if hlo.channel(program, start) != hlo.channel(program, done):
            problem = f"{Op(program, start)} and {Op(program, done)} differ in their channel_id, which XLA cannot read"
            raise InputError(f"{problem}: expected the same on both, as with_channel sets it", file)


def _text_for(program: Program, path: str | os.PathLike[str]) -> str:
    """HLO never takes the place of the StableHLO that it was made from, since nothing turns it back."""
    is_own_file = os.path.realpath(os.path.expanduser(path)) == os.path.realpath(os.path.expanduser(program.file or ""))
    if not original.is_from_stablehlo(program) or (disk.is_named(path, ".hlo") and not is_own_file):
        if program.dialect == "hlo":
            _check_channels(program, os.fspath(path))
        return to_text(program)
    if source := original.source_of(program):
        return source.text
    raise InputError(f"{original.EDITED}: expected a new name that ends in .hlo", os.fspath(path))
