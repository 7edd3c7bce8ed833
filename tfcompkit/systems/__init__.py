"""A folder for each system. Its `rule.py` has the kernel, `result.py` the answer, and `why.py` the explanations."""

from functools import cache
from pkgutil import resolve_name

from tfcompkit.explain.result import Result

# The one list of analyses. The commands, `report`, `compare` and the workbench take them from here, in this order.
ANALYSES = (
    "tokens.verifier.result:Verification",
    "tokens.ordering.result:Ordering",
    "tokens.dataflow.result:Dataflow",
    "tokens.dataflow.result:PointsTo",
    "effects.result:Effects",
    "pruning.result:Pruning",
    "pruning.result:DeadCode",
    "constants.result:Consts",
    "shapes.result:Shapes",
    "jit.result:Diagnosis",
    "execution.races.result:Races",
    "devices.result:Devices",
    "distribution.placement.result:Placement",
    "distribution.partition.result:Partition",
    "bridge.clustering.result:Clusters",
    "dumps.collectives.result:Collectives",
    "execution.result:WrittenRun",
    "execution.hangs.result:Hangs",
    "tokens.domains.result:Domains",
    "tokens.layouts.result:Layouts",
)


@cache
def analyses(dialect: str) -> dict[str, type[Result]]:
    """Those that suit "tf" or "hlo", by name."""
    found = [resolve_name(f"{__name__}.{entry}") for entry in ANALYSES]
    return {analysis.name: analysis for analysis in found if dialect in analysis.dialects}
