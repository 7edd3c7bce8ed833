"""The protocol of an analysis's result. A system says what it found, and the table, text, `why` and picture follow."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from types import MappingProxyType
from typing import Any, ClassVar, Generic, NamedTuple, TypeVar, overload

from tfcompkit.explain.marks import Marks, flags_of
from tfcompkit.explain.stages import Stages
from tfcompkit.explain.unknown_ops import qualified, unknown_op_warnings
from tfcompkit.explain.why import Hazard, Shown, Step, Why, counted, report
from tfcompkit.ir import lookup, queries
from tfcompkit.ir.arrays import Ints
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op, Value, thing_at

T = TypeVar("T")
Thing = Op | Value
PRINTED = 20  # findings in a result's text


class Finding(NamedTuple):
    """One line of a result: the ops or arguments that it is about, and its `row` in the table.

    `status` is "note", "warning" or "fault". A fault makes the command exit with 1.

    >>> import tfcompkit as tk
    >>> class Prints(tk.Result):
    ...     @property
    ...     def findings(self):
    ...         return [tk.Finding(f"{op} prints", [op], status="warning") for op in self.program.find("PrintV2")]
    >>> Prints(tk.example("mlp_adam.flat"))
    Prints: 0 findings
    """

    text: str
    things: Sequence[Thing] = ()
    row: Mapping[str, object] = MappingProxyType({})
    status: str = "note"


class Reason(NamedTuple):
    """One step of a witness: why an op or an argument has its fact, and the one that this rests on, if any.

    >>> import tfcompkit as tk
    >>> tk.Reason("it is a constant").source is None
    True
    """

    text: str
    source: Thing | None = None


class Lazy(Sequence[T], Generic[T]):
    """An item for each number, made only when it is asked for. A result may have a million findings."""

    def __init__(self, numbers: Ints, make: Callable[[int], T]) -> None:
        self._numbers = numbers
        self._make = make

    def __len__(self) -> int:
        return len(self._numbers)

    @overload
    def __getitem__(self, place: int) -> T: ...
    @overload
    def __getitem__(self, place: slice) -> list[T]: ...
    def __getitem__(self, place: int | slice) -> T | list[T]:
        if isinstance(place, slice):
            return [self._make(number) for number in self._numbers[place].tolist()]
        return self._make(int(self._numbers[place]))


class Result(Shown):
    """What an analysis found in a program. Subclass it to write one: the class is then called on a program, or listed
    in `show=`, like any that is built in.

    Give it a `fact` for each op or a list of `findings`, and `because` for one step of an explanation. The docstring
    is the rule that `why` cites. Whatever else you leave out follows from those.

    >>> import tfcompkit as tk
    >>> class Depth(tk.Result):
    ...     '''An op is one deeper than its first input.'''
    ...     def fact(self, op):
    ...         return 1 + self.fact(op.inputs[0]) if isinstance(op, tk.Op) else 0
    ...     def because(self, op):
    ...         return tk.Reason(f"{op} is at depth {self.fact(op)}", op.inputs[0] if self.fact(op) else None)
    >>> g = tk.Builder()
    >>> Depth(g.build(g.Neg(g.Abs(g.arg("x"))))).why("Neg").summary
    'Neg is at depth 2, which goes back to x.'
    """

    name: ClassVar[str]  # in `show=` and on the command line
    title: ClassVar[str]
    label: ClassVar[str] = ""  # in the workbench, if that is not its title
    notes_results: ClassVar[bool] = False  # if so, a folded group shows the note of the op that gives its output
    dialects: ClassVar[tuple[str, ...]] = ("tf", "hlo")
    landmark: ClassVar[str] = ""  # the change whose versions it can be switched between
    of_unknown_op: ClassVar[str] = ""  # what it makes of an op of unknown type, if it goes by types at all
    rows_key: ClassVar[str] = "rows"  # of its table, in JSON
    lists_warnings: ClassVar[bool] = False  # its warnings are among its findings, so need not be shown beside them
    in_report: ClassVar[bool] = True
    in_workbench: ClassVar[bool] = True
    may_refuse: ClassVar[bool] = False  # it cannot analyse a faulty program, which the workbench must still show

    def __init_subclass__(cls) -> None:
        if not hasattr(cls, "name"):
            cls.name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", cls.__name__).lower()
        if not hasattr(cls, "title"):
            cls.title = cls.name.replace("_", " ").capitalize()

    @classmethod
    def bears_on(cls, program: Program) -> bool:
        """Whether `report` has a section on it for this program."""
        return cls.in_report

    def __init__(self, program: Program) -> None:
        self.original = queries.checked(program, self.dialects[0] if len(self.dialects) == 1 else None)

    @property
    def program(self) -> Program:
        """The program that was given, which is also `original`. A pass gives the one that it makes."""
        return self.original

    # What was found.

    def fact(self, op: Op) -> object:
        """What is known of one op; something false if there is nothing to say."""
        return None

    @cached_property
    def findings(self) -> Sequence[Finding]:
        facts = [(op, self.fact(op)) for op in self.original.ops]
        return [
            Finding(f"{op}: {fact_text(fact)}", [op], {"op": op.name, "type": op.type, "fact": fact})
            for op, fact in facts
            if fact
        ]

    @property
    def heading(self) -> str:
        """The answer in a few words."""
        return counted(len(self.findings), "finding")

    @cached_property
    def warnings(self) -> list[Hazard]:
        """Where the answer rests on an assumption, or TensorFlow's is another."""
        return unknown_op_warnings(self.original, self.of_unknown_op) if self.of_unknown_op else []

    def rows(self) -> list[dict[str, object]]:
        """The table, as `pandas.DataFrame` takes it."""
        return [dict(finding.row) or {"finding": finding.text} for finding in self.findings]

    def to_dict(self) -> dict[str, Any]:
        """What the command prints with `--json`."""
        return {self.rows_key: self.rows(), "warnings": [hazard.to_dict() for hazard in self.warnings]}

    def reported(self) -> Sequence[Finding]:
        """The findings as `report` lists them."""
        return self.findings

    def __repr__(self) -> str:
        lines = [finding.text for finding in self.findings[:PRINTED]]
        return report(f"{self.title}: {self.heading}", lines, len(self.findings), self.warnings[:5])

    # Why.

    def because(self, thing: Thing) -> Reason:
        about = [finding.text for finding in self.findings if thing in finding.things]
        return Reason("; ".join(about[:3]) or f"{self.name} finds nothing at {thing}")

    def explain(self, *things: Thing) -> Why:
        """Follow `because` from an op or an argument back to where its fact arose."""
        reasons: dict[Thing, Reason] = {}
        thing: Thing | None = only(things)
        while thing is not None and thing not in reasons:
            reasons[thing] = self.because(thing)
            thing = reasons[thing].source
        path = list(reasons)[::-1]
        steps = [Step(reasons[one].text, one if isinstance(one, Op) else one.op or one.owner) for one in path]
        origin = f", which goes back to {path[0]}" if len(path) > 1 else ""
        rule = " ".join((type(self).__doc__ or f"that of {self.name}.").partition("\n\n")[0].split())
        return Why(f"{reasons[things[0]].text}{origin}.", steps, rule, path)

    def thing(self, reference: object) -> Thing:
        """The op or argument that a user means."""
        program = self.original
        return thing_at(program, lookup.node_number(program, reference, program.graph.entry))

    def why(self, first: object, second: object = None) -> Why:
        """The reason for what was found at an op or an argument, or was not. Some analyses also explain a pair."""
        things = [self.thing(reference) for reference in (first, second) if reference is not None]
        return qualified(replace(self.explain(*things), analysis=self.analysis), self.rests_on(things))

    def rests_on(self, things: Sequence[Thing]) -> Sequence[Op]:
        """Ops of unknown type that bear on the answer for these, though its explanation does not name them."""
        return []

    def stages(self) -> Stages:
        """The analysis step by step, if it records its steps."""
        raise InputError(f"{self.name} has no stages to step through")

    # What its picture shows.

    @property
    def analysis(self) -> Any:
        """What gives the same kind of result for another program."""
        return type(self)

    def marks(self) -> Marks:
        found = (thing for finding in self.findings for thing in finding.things)
        return Marks({"found": flags_of(self.original, found)})

    def note(self, op: Op) -> str:
        """A line inside the op's box."""
        fact = self.fact(op)
        return fact_text(fact) if fact and fact is not True else ""

    def argument_note(self, argument: Value) -> str:
        """A line inside the argument's box."""
        return ""

    def figures(self) -> Mapping[str, str]:
        """The answers that are no mark or edge, by name, for a comparison."""
        if type(self).fact is Result.fact:
            return {}
        facts = {op.name: self.fact(op) for op in self.original.ops}
        return {name: fact_text(fact) for name, fact in facts.items() if not isinstance(fact, bool)}

    def leads(self) -> Sequence[Finding]:
        """What the workbench lists, the first few of it, while nothing is selected."""
        return self.findings

    def explains(self, things: Sequence[Thing]) -> bool:
        """Whether it has a `why` for what is selected in the workbench."""
        return len(things) == 1 and (isinstance(things[0], Value) or self.original.graph.is_node[things[0].index])

    def related(self, things: Sequence[Thing]) -> Mapping[str, Sequence[Op]]:
        """By style: what to mark while these are selected."""
        return {}

    def details(self, things: Sequence[Thing]) -> Sequence[Finding]:
        """What to list under the `why` of a selection."""
        return []


def only(things: Sequence[Thing]) -> Thing:
    if len(things) != 1:
        raise InputError("this analysis explains one op at a time: expected no second")
    return things[0]


def fact_text(fact: object) -> str:
    return ", ".join(sorted(map(str, fact))) if isinstance(fact, set | frozenset) else str(fact)
