"""The heart of each analysis, as its real source, for the lessons to show."""

import importlib
import inspect
from functools import reduce
from textwrap import dedent

from tfcompkit.ir.errors import one_of

KERNELS = {
    "aliases": "systems.effects.aliases:trace_handles",
    "break_up_islands": "systems.bridge.islands:Splitter.split",
    "bridge": "systems.bridge.gates:bridge",
    "consts": "systems.constants.rule:mark_needs",
    "dataflow": "systems.tokens.dataflow.rule:spread",
    "devices": "systems.devices.result:propagate",
    "diagnose": "systems.jit.rule:classify",
    "effects": "systems.effects.rule:order_accesses",
    "ordering": "ir.traversal:reach",
    "prune": "systems.pruning.rule:prune",
    "races": "systems.execution.races.rule:unordered_pairs",
    "rule": "systems.custom.rule:solve",
    "run": "systems.execution.hlo.network:Network.is_met",
    "search": "systems.execution.search:Search._explore",
}


class Listing(str):
    """Python source, which a notebook shows in colour."""

    def __repr__(self) -> str:
        return str(self)

    def _repr_markdown_(self) -> str:
        return f"```python\n{self}\n```"


def source(analysis: object) -> Listing:
    """The source of the function at the heart of an analysis, read from the file that runs. It is there to be read:
    its names are no part of the public interface.

    >>> import tfcompkit as tk
    >>> tk.source(tk.prune).splitlines()[0]
    '# tfcompkit/systems/pruning/rule.py'
    """
    one_of(name := getattr(analysis, "__name__", analysis), KERNELS, "an analysis with a kernel")
    module, _, path = KERNELS[str(name)].partition(":")
    found = reduce(getattr, path.split("."), importlib.import_module(f"tfcompkit.{module}"))
    return Listing(f"# tfcompkit/{module.replace('.', '/')}.py\n{dedent(inspect.getsource(found)).rstrip()}")
