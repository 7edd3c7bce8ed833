"""Real programs, as TensorFlow 2.22 and JAX dump them. The scripts in tests/reference make most."""

from pathlib import Path
from typing import Any

from tfcompkit.formats.files import load, note_recipe
from tfcompkit.ir.errors import InputError, did_you_mean
from tfcompkit.ir.program import Program


def _files() -> dict[str, Path]:
    paths = sorted(Path(__file__).with_name("programs").iterdir())
    return {".".join(path.name.split(".")[:2]): path for path in paths if path.is_file()}


def examples() -> list[str]:
    """The names of the example programs.

    A name ends in the program's form: "graph" as imported, with one island per op; "island" with all ops in one
    island; "flat" as a plain function; "regions" with its branches and loops inline. Those are MLIR; the others are a
    "graphdef", a "saved_model", "hlo" or "stablehlo".

    >>> import tfcompkit as tk
    >>> [name for name in tk.examples() if name.startswith("mlp_adam")]
    ['mlp_adam.flat', 'mlp_adam.graph', 'mlp_adam.island']
    """
    return list(_files())


def example_file(name: str) -> Path:
    files = _files()
    if name not in files:
        raise InputError(
            f"there is no example {name!r}.{did_you_mean(str(name), files)} Expected one of {', '.join(files)}"
        )
    return files[name]


def example(name: str, **options: Any) -> Program:
    """Load one of the `examples`, with options as for `load`.

    >>> import tfcompkit as tk
    >>> tk.example("tpu_embedding.flat")
    Program: 11 ops in @__inference_run_13
    """
    program = load(path := example_file(name), name=path.name, **options)
    note_recipe(program, "example", name, options)
    return program
