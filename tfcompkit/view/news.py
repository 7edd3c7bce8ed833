"""The line below the picture, which says what the last edit changed."""

from collections.abc import Sequence

from tfcompkit.explain.why import listed
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value
from tfcompkit.view.analyses import Analysis, title_of
from tfcompkit.view.comparison import Comparison, described
from tfcompkit.view.scene import key_of

CAUSES = ("op", "edited", "data", "token", "control", "must-execute")  # the changes that are an edit itself


def lines_of(comparison: Comparison, analyses: Sequence[Analysis], *, with_causes: bool) -> list[str]:
    answers = [change for change in comparison.changes if change.style not in CAUSES]
    causes = [change for change in comparison.changes if change.style in CAUSES and with_causes]
    lines = []
    for change in answers + causes:
        most = 3 if len(change.ops) == 3 else 2  # a third name takes no more room than "1 more"
        lines.append(_capitalized(described(comparison, change, most, "\u2192")))
    for name, old, new in comparison.recounts[:3]:
        lines.append(f"{name if _is_name(name, comparison.after) else _capitalized(name)}: {old} \u2192 {new}")
    if not answers and not comparison.recounts:
        unchanged = listed(title_of(analysis).lower() for analysis in analyses) or "the picture"
        lines.insert(0, f"Nothing changed in {unchanged}.")
    return lines


def _is_name(word: str, program: Program) -> bool:
    """`in` alone would search a large program for all else that a word might describe."""
    return word in program.structure.lineage.names.numbers and word in program


def _capitalized(line: str) -> str:
    return line[0].upper() + line[1:]


def names_in(lines: Sequence[str], program: Program) -> list[tuple[str, str]]:
    """The words that name an op or an argument, each with what a click on it selects."""
    words = dict.fromkeys(word.rstrip(".,:;") for line in lines for word in line.split())
    if not words:
        return []
    bodies = Op(program, program.graph.entry).regions[0][:1]
    things: list[Op | Value] = [value for body in bodies for value in body.arguments]
    things += [program[word] for word in words if _is_name(word, program)]
    return [(thing.name, key_of(thing)) for thing in things if thing.name in words]
