"""Which analyses are shown, and their results. The view knows an analysis only as a subclass of `Result`."""

from collections.abc import Iterable, Sequence
from weakref import WeakKeyDictionary

from tfcompkit import systems
from tfcompkit.explain.marks import Marks
from tfcompkit.explain.result import Result
from tfcompkit.ir.errors import InputError, one_of
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.program import Program

Analysis = type[Result]
Show = Iterable[str | Analysis] | str | Analysis | None
_MARKS = WeakKeyDictionary[Result, Marks]()


def offered(dialect: str) -> dict[str, Analysis]:
    """Those of the package that can be laid over a picture, by name."""
    return {name: analysis for name, analysis in systems.analyses(dialect).items() if analysis.in_workbench}


def chosen(show: Show, program: Program) -> list[Analysis]:
    """What a `show=` stands for."""
    if show is None:
        show = _usual(program)
    if isinstance(show, str) or not isinstance(show, Iterable):
        show = [show]
    return list(dict.fromkeys(_analysis(entry, program) for entry in show))


def _analysis(entry: str | Analysis, program: Program) -> Analysis:
    if isinstance(entry, type) and issubclass(entry, Result):
        return entry
    known = offered(program.dialect)
    one_of(entry, known, "an analysis of HLO" if program.dialect == "hlo" else "an analysis")
    return known[entry]


def _usual(program: Program) -> list[str]:
    if program.dialect != "hlo":
        return ["effects", "prune"]
    is_sharded = hlo.shardings(program)[0].any()
    return ["verify", "ordering", "dataflow", "domains"] if is_sharded else ["verify", "ordering", "dataflow"]


def title_of(analysis: Analysis | Result) -> str:
    return analysis.label or analysis.title


def has_stages(analysis: Analysis) -> bool:
    return analysis.stages is not Result.stages


def result_of(analysis: Analysis, program: Program) -> Result:
    if analysis not in program.cache:
        program.cache[analysis] = analysis(program)
    return program.cache[analysis]


def refusal(analysis: Analysis, program: Program) -> InputError | None:
    """Why an analysis has no result for a program that is to be shown all the same."""
    try:
        result_of(analysis, program)
    except InputError as error:
        if not analysis.may_refuse:
            raise
        return error
    return None


def results_of(analyses: Sequence[Analysis], program: Program) -> list[Result]:
    return [result_of(analysis, program) for analysis in analyses if not refusal(analysis, program)]


def marks_of(result: Result) -> Marks:
    """Every click repaints, so they are worked out only once."""
    if result not in _MARKS:
        _MARKS[result] = result.marks()
    return _MARKS[result]
