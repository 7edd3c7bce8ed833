"""Whether any of the programs in a dump folder can hang."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tfcompkit.formats.dump_folder import Compilation, compilations
from tfcompkit.formats.files import as_program, load
from tfcompkit.systems.dumps.folder import as_path, called
from tfcompkit.systems.execution.hangs.result import MAX_RUNS, VERDICTS, Hangs

UNDECIDED = ("may hang", "unknown")


def _verdict_on(compilation: Compilation, judge: Callable[[Path], Hangs]) -> tuple[str, Hangs]:
    """With the name of the file that tells. The first still says how the inputs are sharded."""
    first = compilation.stages[0].path
    last = compilation.stages[-1].path
    compiled = judge(last)
    if compiled.verdict not in UNDECIDED or first == last:
        return last.name, compiled
    lowered = judge(first)
    return (last.name, compiled) if lowered.verdict in UNDECIDED else (first.name, lowered)


def hangs(source: Any, module: int | str | None = None, *, max_runs: int = MAX_RUNS, **options: Any) -> Hangs:
    """Say whether any input can make an HLO module hang, by trying both sides of each condition that is not known.

    Of a dump folder, each program is judged as it was compiled, or if that does not tell as it was lowered, and the
    worst is given. `module` picks by a part of a program's name, or one file as for `load`. `devices`, `replicas`,
    `partitions`, `capacity` and `max_steps` are as for `run`. `max_runs` limits the ways that are tried.

    >>> import tfcompkit as tk
    >>> tk.hangs(tk.example("jax_psend_precv.hlo")).verdict
    'cannot hang'
    """

    def judge(one: object) -> Hangs:
        return Hangs(as_program(one), max_runs, **options)

    path = as_path(source)
    found = called(compilations(path), module) if path and path.is_dir() else []
    if not found:
        return judge(source if module is None else load(source, module=module))
    results = dict(_verdict_on(compilation, judge) for compilation in found)
    worst = min(results.values(), key=lambda one: ([*VERDICTS].index(one.verdict), -len(one.program.structure)))
    worst.modules = {name: result.verdict for name, result in results.items()}
    return worst
