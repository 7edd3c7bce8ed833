"""What a compiled module's dump folder still knows of it: the whole shapes, and how they were sharded."""

import os
import re
from itertools import takewhile
from pathlib import Path

from tfcompkit.formats.dump_folder import up_to
from tfcompkit.formats.files import load
from tfcompkit.ir import queries
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo import sharding
from tfcompkit.ir.program import Program
from tfcompkit.systems.execution.hlo import manual

PARTITIONED = re.compile(r"^ENTRY \S*_spmd", re.MULTILINE)


@queries.per_program
def before_partitioning(program: Program) -> Program | None:
    """The last dump of it that has whole arrays, if it was read from a dump folder."""
    file = os.path.expanduser(program.file or "")
    try:
        compilation = up_to(Path(file)) if os.path.isfile(file) else None
        stages = compilation.stages[:-1] if compilation else []
        whole = list(takewhile(lambda stage: not PARTITIONED.search(stage.text()), stages))
        earlier = load(whole[-1].path) if whole else None
    except InputError:  # the module still runs on tiles
        return None
    return earlier if earlier and _parameter_count(earlier) == _parameter_count(program) else None


def _parameter_count(program: Program) -> int:
    return len(hlo.parameters(program, hlo.entries(program)[0]))


def stated_sharding(program: Program, op: int) -> str:
    """Until Shardy has run, it may be among the frontend attributes."""
    of_shardy = hlo.frontend_attributes(program, op).get("xla.sdy.sharding", "")
    return hlo.usual_sharding(sharding.from_shardy(of_shardy, manual.meshes(program))) or hlo.sharding(program, op)
