"""Everything that the analyses find in one program, on one page."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from tfcompkit.formats.files import as_program
from tfcompkit.ir.errors import InputError, printable
from tfcompkit.ir.program import Program
from tfcompkit.systems.constants.result import consts
from tfcompkit.systems.devices.result import devices
from tfcompkit.systems.effects.result import effects
from tfcompkit.systems.execution.races.result import races
from tfcompkit.systems.execution.run import Run, run
from tfcompkit.systems.jit.result import diagnose
from tfcompkit.systems.pruning.result import prune
from tfcompkit.systems.tokens.dataflow.result import dataflow
from tfcompkit.systems.tokens.ordering.result import ordering
from tfcompkit.systems.tokens.verifier.result import verify
from tfcompkit.view.svg import escaped

SHOWN = 5  # findings of each analysis
COLOURS = {"fault": "#d6452c", "warning": "#c98200", "fine": "#12a074", "skipped": "#8b94a5"}


class Check(NamedTuple):
    """An analysis, and how to get from its result what is wrong, what is suspect and what is worth knowing."""

    analysis: Callable[[Any], Any]
    faults: Callable[[Any], Iterable[object]] = lambda _: ()
    warnings: Callable[[Any], Iterable[object]] = lambda _: ()
    notes: Callable[[Any], Iterable[object]] = lambda _: ()


def _pruned(result: Any) -> list[str]:
    """Those with an effect come first, since losing one of them is the surprise."""
    ops = sorted(result.pruned, key=lambda op: not any(e.kind == "write" for e in op.facts.effects or ()))
    return [*(result.why(op).summary for op in ops[:SHOWN]), *map(str, ops[SHOWN:])]


def _warnings(result: Any) -> list[str]:
    return [hazard.message for hazard in result.warnings]


def _ending(*verdicts: str) -> Callable[[Any], list[str]]:
    return lambda made: [made.why().summary] if made.verdict in verdicts else []


def _doubts(made: Run) -> list[str]:
    return [*_ending("invalid", "unknown")(made), *(hazard.message for hazard in made.warnings)]


def _untried(made: Run) -> list[str]:
    if made.verdict != "runs" or len(made.devices) == 1 or made.is_scheduled:
        return []
    return ["Only the order as written was tried. A search, or run --all, tries the others."]


CHECKS = {
    "tf": {
        "effects": Check(effects, warnings=_warnings),
        "prune": Check(prune, warnings=_warnings, notes=_pruned),
        "consts": Check(
            consts,
            warnings=_warnings,
            notes=lambda result: [result.why(argument).summary for argument in result.arguments],
        ),
        "diagnose": Check(
            diagnose,
            lambda result: [fault for fault in result.faults if not fault.doubt],
            lambda result: [*(fault for fault in result.faults if fault.doubt), *_warnings(result)],
        ),
        "races": Check(
            races,
            lambda result: [finding.text for finding in result.findings if finding.status == "fault"],
            lambda result: [*(f.text for f in result.findings if f.status == "warning"), *_warnings(result)],
        ),
        "devices": Check(devices, warnings=_warnings),
    },
    "hlo": {
        "verify": Check(verify, lambda result: result.faults, lambda result: result.warnings),
        "ordering": Check(ordering, notes=lambda result: result.edges),
        "dataflow": Check(dataflow, warnings=_warnings),
        "prune": Check(prune, notes=_pruned),
        "run": Check(lambda module: run(module, compute="control"), _ending("deadlocks", "fails"), _doubts, _untried),
    },
}


class Section(NamedTuple):
    analysis: str
    status: str
    summary: str
    findings: list[str]

    def shown(self) -> list[str]:
        more = len(self.findings) - SHOWN
        return self.findings[:SHOWN] + [f"and {more:,} more"] * (more > 0)


class Report:
    """`results` has each analysis's result by name, and `faults` the findings that show something to be wrong."""

    def __init__(self, program: Program) -> None:
        self.program, self.results, self.faults = program, dict[str, Any](), list[str]()
        self._sections = [self._section(name, check) for name, check in CHECKS[program.dialect].items()]

    def _section(self, name: str, check: Check) -> Section:
        try:
            result = check.analysis(self.program)
            faults, warnings, notes = ([*map(str, part(result))] for part in check[1:])
            summary = repr(result).partition("\n")[0]
        except InputError as error:
            return Section(name, "skipped", f"{name} cannot judge this program", [error.message])
        self.results[name] = result
        self.faults += faults
        return Section(
            name, "fault" if faults else "warning" if warnings else "fine", summary, faults + warnings + notes
        )

    def rows(self) -> list[dict[str, object]]:
        """One dict per analysis. Its `status` is "fine", "warning", "fault" or "skipped"."""
        return [section._asdict() for section in self._sections]

    def __repr__(self) -> str:
        lines = [repr(self.program)]
        for section in self._sections:
            lines += [f"{section.status:<8} {section.summary}", *(f"{'':<10} {line}" for line in section.shown())]
        return printable("\n".join(lines))

    def _repr_html_(self) -> str:
        def html(section: Section) -> str:
            style = f"border-left:4px solid {COLOURS[section.status]};padding:2px 12px;margin:6px 0;max-width:70em"
            findings = "".join(f"<li>{escaped(line)}</li>" for line in section.shown())
            heading = f"<b>{escaped(section.summary)}</b> <small>({section.status})</small>"
            return f'<div style="{style}">{heading}<ul style="margin:0">{findings}</ul></div>'

        return f'<div class="tfk-card">{escaped(repr(self.program))}{"".join(map(html, self._sections))}</div>'


def report(program: object) -> Report:
    """Run every analysis that suits a program, or anything that `load` takes, and sum up what they find.

    >>> import tfcompkit as tk
    >>> found = tk.report(tk.example("mask_random_lengths.graphdef"))
    >>> [row["analysis"] for row in found.rows() if row["status"] == "fault"]
    ['diagnose']
    >>> found.results["diagnose"].verdict
    'will fail'
    """
    return Report(as_program(program))
