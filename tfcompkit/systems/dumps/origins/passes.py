"""Which pass is to blame for what differs between a dump and the one before it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from tfcompkit.formats import disk, foreign
from tfcompkit.formats.dump_folder import FIRST, LAST, Compilation, Stage
from tfcompkit.systems.dumps.origins.rule import CERTAIN, LIKELY, UNSURE

INPUT = "input"
UNKNOWN = "unknown"
START = "pipeline-start"


class Pass(NamedTuple):
    name: str
    certainty: str
    doubt: str = ""


def _dumps_every_pass(compilation: Compilation) -> bool | None:
    """XLA writes its options beside the dumps. None if that file is not there."""
    files = sorted(compilation.stages[0].path.parent.glob("*.debug_options*"))
    own = [path for path in files if path.name.startswith(f"{compilation.name}.")]
    asked = re.search(rb'xla_dump_hlo_pass_re: "(.*)"', disk.head(own[0], foreign.HEAD)) if own else None
    return asked[1] in (b".*", b".+", b".") if asked else None


def _around(previous: Stage, later: Sequence[Stage]) -> Pass:
    """What is new at a pipeline's start was made by the pass that runs that pipeline, whose own dump comes later."""
    outer = next((stage for stage in later if stage.pipeline == previous.pipeline), None)
    if outer is None or outer.after == START or previous.before in ("", "pipeline-end"):
        return Pass(UNKNOWN, UNSURE, "it came between two pipelines, where XLA names no pass")
    if outer.after == previous.before:
        return Pass(outer.after, CERTAIN)
    return Pass(outer.after, LIKELY, "XLA wrote that dump before the pass had ended, so it does not name the pass")


def _between(previous: Stage, stage: Stage, later: Sequence[Stage], is_complete: bool | None) -> Pass:
    if stage.number == LAST:
        return Pass(UNKNOWN, UNSURE, "it came after the last pass that was dumped")
    if stage.after == START:
        found = _around(previous, later)
    else:  # a pass that dumps its own steps gives its name where a pipeline's would be
        found = Pass(stage.after if stage.before else stage.pipeline, CERTAIN)
    if stage.number != previous.number + 1:
        return Pass(found.name, UNSURE, "dumps before this one are missing, and it may be from one of those passes")
    if is_complete or previous.before == found.name or found.certainty == UNSURE:
        return found
    if is_complete is None:
        return Pass(found.name, LIKELY, "that is so if every pass was dumped, which the folder does not say")
    doubt = "it may be from a pass that was not dumped: use --xla_dump_hlo_pass_re=.*"
    return Pass(UNKNOWN if stage.after == START else found.name, UNSURE, doubt)


def passes_of(compilation: Compilation) -> list[Pass]:
    """For each stage. Asked for every pass, XLA dumps after each one that changes something."""
    stages = compilation.stages
    is_complete = _dumps_every_pass(compilation)
    first = Pass(INPUT, CERTAIN) if stages[0].number == FIRST else Pass(UNKNOWN, UNSURE, "earlier dumps are missing")
    return [first, *(_between(stages[n - 1], stages[n], stages[n + 1 :], is_complete) for n in range(1, len(stages)))]
