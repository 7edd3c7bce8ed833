"""The pass that made each op, and the history that shows it."""

from collections import Counter
from functools import cached_property
from typing import Any

from tfcompkit.explain.marks import Marks
from tfcompkit.explain.result import PRINTED, Finding, Thing, only
from tfcompkit.explain.why import Step, Why, counted, listed, report
from tfcompkit.formats.dump_folder import FIRST, LAST, up_to
from tfcompkit.formats.files import load
from tfcompkit.ir.arrays import where
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.views import Op
from tfcompkit.systems.dumps import folder
from tfcompkit.systems.dumps.origins.passes import INPUT, UNKNOWN, passes_of
from tfcompkit.systems.dumps.origins.rule import CERTAINTIES, UNSURE, Link, trace
from tfcompkit.systems.dumps.table import aligned, short_line
from tfcompkit.systems.execution.hlo.topology import COLLECTIVE_STARTS, COLLECTIVES
from tfcompkit.systems.tokens.dataflow.flows import embedded
from tfcompkit.systems.tokens.hlo_result import HloResult

RULE = (
    "An op was made by the pass in whose dump it first appears. It is followed from dump to dump by its name, "
    "and where that changes, by its opcode, shape, attributes, metadata and operands."
)
HOW_TO_DUMP = (
    "Run the program again with XLA_FLAGS='--xla_dump_to=NEW_FOLDER --xla_dump_hlo_pass_re=.*', "
    "and with JAX_ENABLE_COMPILATION_CACHE=false so that it is compiled anew"
)
PLUMBING = ("parameter", "constant", "tuple", "get-tuple-element")
NO_PASS = {INPUT: "was in the program that XLA was given", UNKNOWN: "was made by a pass that the dumps do not name"}


class History(Why):
    """Every step is about the same op, so its text is not quoted under each."""

    def __repr__(self) -> str:
        made_at = self.steps[0].op.python_line
        lines = [f"- {step.text}" for step in self.steps]
        notes = [f"It serves {made_at}."] if made_at else []
        return report(self.summary, lines, len(lines), [*notes, f"Rule: {self.rule}"])


class Origins(HloResult):
    """Say which pass made each op of a dump's compiled module."""

    name = rows_key = "origins"
    title = "Origins"

    def __init__(self, choice: folder.Choice) -> None:
        self._choice = choice
        self._stages = choice.compilation.stages
        super().__init__(load(self._stages[-1].path))
        self._passes = passes_of(choice.compilation)
        self._links = trace(self._stages)

    def _history(self, op: Op) -> list[Link]:
        """Empty for an op with no line of its own. One that `all-to-all-start` implies has that start's."""
        program = self.original
        computation = int(program.structure.parent[op.index])
        link = self._links.get((hlo.written_name(program, computation), hlo.written_name(program, op.index)))
        if link:
            return link.history()
        starts = [one for one in hlo.callers(program, computation) if hlo.opcode(program, one) == "async-start"]
        return self._history(Op(program, starts[0])) if starts else []

    def fact(self, op: Op) -> str | None:
        """The pass that made it: "input" if XLA was given it, and "unknown" if the dumps do not tell."""
        if not hlo.is_instruction(self.original)[op.index]:
            return None
        history = self._history(op)
        return self._passes[history[0].stage].name if history else UNKNOWN

    def made_by(self, op: object) -> str | None:
        """The name of the pass that made an op, or "input", or "unknown"."""
        return self.fact(self.thing(op))

    def _certainty(self, history: list[Link]) -> str:
        """That of the weakest link."""
        if not history:
            return UNSURE
        certainties = [self._passes[history[0].stage].certainty, *(link.certainty for link in history)]
        return max(certainties, key=CERTAINTIES.index)

    def _finding(self, op: Op) -> Finding:
        history = self._history(op)
        row = {
            "op": op.name,
            "opcode": hlo.opcode(self.original, op.index),
            "pass": self.fact(op),
            "certainty": self._certainty(history),
            "first_name": history[0].place[1],
            "first_dump": self._stages[history[0].stage].path.name,
            "python_line": op.python_line,
        }
        return Finding(f"{op}: {row['pass']} ({row['certainty']})", [op], row)

    @cached_property
    def findings(self) -> list[Finding]:
        """The collectives first, and last what only passes values on or is inside a fusion or a reducer."""
        program = self.original
        is_collective = hlo.having(program, *COLLECTIVES, *COLLECTIVE_STARTS)
        is_minor = hlo.having(program, *PLUMBING) | embedded(program)[program.structure.parent]
        rows = sorted(where(hlo.is_instruction(program)).tolist(), key=lambda op: (not is_collective[op], is_minor[op]))
        ops = [Op(program, op) for op in rows]
        return [self._finding(op) for op in ops if self._history(op)]

    @property
    def heading(self) -> str:
        makers = Counter(finding.row["pass"] for finding in self.findings)
        shares = [f"{count:,} from {name}" for name, count in makers.most_common(3)]
        if rest := sum(count for _, count in makers.most_common()[3:]):
            shares.append(f"{rest:,} from other passes")
        return f"{counted(len(self.findings), 'op')}, {listed(shares)}"

    def to_dict(self) -> dict[str, Any]:
        others = [other.name for other in self._choice.others]
        return {"file": self.original.file, "other_modules": others, **super().to_dict()}

    def table(self, most: int | None = None) -> str:
        """As text, with a line for each op or for the first few."""
        keys = ("op", "opcode", "pass", "certainty")
        cells = [
            [*(str(finding.row[key]) for key in keys), short_line(self.thing(finding.things[0]))]
            for finding in self.findings[:most]
        ]
        lines = aligned((*keys, "Python"), cells)
        return report(f"{self.title}: {self.heading}", lines, len(self.findings) + 1, [self._choice.note])

    def __repr__(self) -> str:
        return self.table(PRINTED)

    @property
    def analysis(self) -> Any:
        """None: another program has no dumps to go by."""
        return ()

    def marks(self) -> Marks:
        """Every op has an origin, so none stands out."""
        return Marks()

    def _said(self, link: Link) -> str:
        made_by = self._passes[link.stage]
        number = self._stages[link.stage].number
        dump = "" if number in (FIRST, LAST) else f" (dump {number:04})"
        who = "an unknown pass" if made_by.name == UNKNOWN else made_by.name
        if link.earlier:
            said = f"{who}{dump} {link.change} {link.earlier.place[1]}, giving {link.place[1]}: {link.evidence}"
        elif made_by.name == INPUT:
            said = f"XLA was given {link.place[1]}"
        else:
            said = f"{who}{dump} made {link.place[1]}: {link.evidence}"
        if link.rivals:
            said += f". But so has one from {listed(self._passes[stage].name for stage in sorted(link.rivals))}"
        return f"{said}. But {made_by.doubt}" if made_by.doubt and not link.earlier else said

    def explain(self, *things: Thing) -> Why:
        op = self.thing(only(things))
        history = self._history(op)
        if not history:
            step = Step("it has no line of its own, as when a tuple's element is written t#1", op)
            return History(f"{op} cannot be traced.", [step], RULE, [op])
        summary = f"{op} {self._verdict(op)}."
        if hlo.opcode(self.original, op.index) == "fusion":
            root = Op(self.original, hlo.root(self.original, hlo.callees(self.original, op.index)[0]))
            summary += f" Its root, {root}, {self._verdict(root)}."
        return History(summary, [Step(self._said(link), op) for link in history], RULE, [op])

    def _verdict(self, op: Op) -> str:
        made_by = str(self.fact(op))
        said = NO_PASS.get(made_by, f"was made by {made_by}")
        return f"{said} ({self._certainty(self._history(op))})"


def origins(source: object, module: int | str | None = None) -> Origins:
    """Say which pass made each op, from a folder that XLA wrote with `--xla_dump_hlo_pass_re=.*`.

    It takes the same module as `collectives`. Given one file of the folder, it traces the ops of that file.
    `made_by(op)` names the pass, and `why(op)` gives the op's history and says how sure that is.

    >>> import pathlib, tempfile, tfcompkit as tk
    >>> start = "HloModule m\\nENTRY e {\\n  x = f32[] parameter(0)\\n  ROOT "
    >>> dumps = {"before_optimizations": "y = f32[] add(x, x)", "0000.late.after_tidy.before_dce": "z = f32[] copy(x)"}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     for name, root in dumps.items():
    ...         _ = pathlib.Path(folder, f"module_0000.m.{name}.txt").write_text(start + root + "\\n}")
    ...     found = tk.origins(folder)
    >>> found.made_by("x"), found.made_by("z")
    ('input', 'tidy')
    """
    path = folder.as_path(source)
    if path is None:
        given = repr(str(source)[:200]) if isinstance(source, str) or hasattr(source, "__fspath__") else "this"
        raise InputError(f"{given} is no folder or file: expected the path of a dump. {HOW_TO_DUMP}")
    if module is not None and not path.is_dir():
        raise InputError("this is one file: expected a folder to pick a module from", str(path))
    choice = folder.choose(path, module) if path.is_dir() else None
    if compilation := up_to(path):
        choice = folder.Choice(compilation, [])
    if choice is None or not any(stage.pipeline for stage in choice.compilation.stages):
        raise InputError(f"there are no per-pass dumps here: expected one after each pass. {HOW_TO_DUMP}", str(path))
    return Origins(choice)
