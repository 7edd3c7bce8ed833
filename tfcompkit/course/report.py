"""Everything that the analyses find in one program, on one page."""

from typing import NamedTuple

from tfcompkit import systems
from tfcompkit.explain.result import Finding, Result
from tfcompkit.explain.why import Hazard
from tfcompkit.formats.files import as_program
from tfcompkit.ir.errors import InputError, printable
from tfcompkit.ir.program import Program
from tfcompkit.view.svg import escaped

SHOWN = 5  # findings of each analysis
COLOURS = {"fault": "#d6452c", "warning": "#c98200", "fine": "#12a074", "skipped": "#8b94a5"}


class Section(NamedTuple):
    analysis: str
    status: str
    summary: str
    findings: list[str]

    def shown(self) -> list[str]:
        more = len(self.findings) - SHOWN
        return [*self.findings[:SHOWN], f"and {more:,} more"] if more > 0 else self.findings


def _warning(hazard: object) -> Finding:
    """A `Hazard`'s message names its op. The verifier's warnings do so only when they are printed."""
    return Finding(hazard.message if isinstance(hazard, Hazard) else str(hazard), status="warning")


class Report:
    """`results` has each analysis's result by name, and `faults` the findings that show something to be wrong."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self.results: dict[str, Result] = {}
        self.faults: list[str] = []
        analyses = systems.analyses(program.dialect).values()
        self._sections = [self._section(analysis) for analysis in analyses if analysis.bears_on(program)]

    def _section(self, analysis: type[Result]) -> Section:
        name = analysis.name
        try:
            result = analysis(self.program)
            findings = [*result.reported(), *map(_warning, result.warnings)]
            summary = repr(result).partition("\n")[0]
        except InputError as error:
            return Section(name, "skipped", f"{name} cannot judge this program", [error.message])
        faults = [finding.text for finding in findings if finding.status == "fault"]
        warnings = [finding.text for finding in findings if finding.status == "warning"]
        notes = [finding.text for finding in findings if finding.status not in ("fault", "warning")]
        self.results[name] = result
        self.faults += faults
        if faults:
            return Section(name, "fault", summary, faults + warnings + notes)
        return Section(name, "warning" if warnings else "fine", summary, warnings + notes)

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
