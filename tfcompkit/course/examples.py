"""Real programs, as TensorFlow 2.22 dumps them. tests/reference/mlir/make_real.py makes them."""

from pathlib import Path

from tfcompkit.formats.files import load
from tfcompkit.ir.errors import InputError, did_you_mean
from tfcompkit.ir.program import Program


def _files() -> dict[str, Path]:
    return {
        path.name.partition(".mlir")[0]: path for path in sorted(Path(__file__).with_name("programs").glob("*.mlir*"))
    }


def examples() -> list[str]:
    """The names of the example programs.

    A name ends in the program's form: "graph" as imported, with one island per op; "island" with all ops in one
    island; "flat" as a plain function; "regions" with its branches and loops inline.

    >>> import tfcompkit as tk
    >>> [name for name in tk.examples() if name.startswith("mlp")]
    ['mlp_adam.flat', 'mlp_adam.graph', 'mlp_adam.island']
    """
    return list(_files())


def example(name: str) -> Program:
    """Load one of the `examples`.

    >>> import tfcompkit as tk
    >>> tk.example("tpu_embedding.flat")
    Program: 11 ops in @__inference_run_13
    """
    files = _files()
    if name not in files:
        raise InputError(
            f"there is no example {name!r}.{did_you_mean(str(name), files)} Expected one of {', '.join(files)}"
        )
    return load(files[name], name=files[name].name)
