"""The commands. Each analysis has one, and a class of its own only if there is something particular to it."""

from tfcompkit import systems
from tfcompkit.commands import analyses, distribution, dumps, files, grading, run, trips
from tfcompkit.commands.command import AnalysisCommand, Command

PARTICULAR = (
    files.Modules,
    analyses.Report,
    analyses.Effects,
    analyses.Prune,
    analyses.Consts,
    analyses.Shapes,
    analyses.Diagnose,
    analyses.Verify,
    analyses.Dataflow,
    analyses.Races,
    analyses.Devices,
    distribution.Place,
    distribution.Partition,
    dumps.Collectives,
    dumps.Origins,
    run.Run,
    run.Hangs,
    files.Draw,
    trips.Bridge,
    trips.Cluster,
    trips.Convert,
    grading.Handout,
    grading.Grade,
)


def commands() -> dict[str, Command]:
    found: dict[str, Command] = {kind.__name__.lower(): kind(kind.__name__.lower()) for kind in PARTICULAR}
    for name in systems.analyses("tf") | systems.analyses("hlo"):
        found.setdefault(name, AnalysisCommand(name))
    return found
