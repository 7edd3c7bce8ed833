"""The result of isolating domains."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

from tfcompkit.explain.marks import Marks, Regions
from tfcompkit.explain.result import Finding, Lazy, Thing
from tfcompkit.explain.why import Step, Why, counted, listed
from tfcompkit.ir.arrays import Ints, ints, where
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.program import HloProgram
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.tokens.domains import rule
from tfcompkit.systems.tokens.hlo_result import HloResult

RULE = (
    "An edge gets a domain instruction if its two ends differ in sharding, also if just one has none. Edges from one "
    "operand to users of one sharding share it."
)


class Boundary(NamedTuple):
    operand: Op
    user: Op

    def __repr__(self) -> str:
        return f"{self.operand} -> {self.user}"


class Domains(HloResult):
    """Where domains meet. `original` is the module that was given, and `program` has the domain instructions."""

    name = "domains"
    title = "Domains"
    rows_key = "edges"
    in_report = False

    def __init__(self, program: Program) -> None:
        super().__init__(program)
        self._edges = rule.boundaries(program)

    @cached_property
    def program(self) -> HloProgram:
        return rule.isolate(self.original, self._edges)

    @cached_property
    def _domain(self) -> Ints:
        return rule.domains(self.original, are_isolated=True)

    def _boundary(self, number: int) -> Boundary:
        return Boundary(*(Op(self.original, int(side[number])) for side in self._edges))

    @property
    def edges(self) -> list[Boundary]:
        """The edges that get a domain instruction."""
        return [self._boundary(number) for number in range(len(self._edges.before))]

    @property
    def count(self) -> int:
        """How many domain instructions are made."""
        sharding, _ = hlo.shardings(self.original)
        return len(set(zip(self._edges.before.tolist(), sharding[self._edges.after].tolist())))

    def members(self, op: object) -> list[Op]:
        """The instructions of the domain that this one is in, once the domains are isolated."""
        is_member = self._domain == self._domain[self.thing(op).index]
        return [Op(self.original, member) for member in where(is_member).tolist()]

    @cached_property
    def findings(self) -> Sequence[Finding]:
        def finding(number: int) -> Finding:
            edge = self._boundary(number)
            return Finding(repr(edge), edge, {"operand": edge.operand.name, "user": edge.user.name})

        return Lazy(ints(range(len(self._edges.before))), finding)

    @property
    def heading(self) -> str:
        return f"{counted(self.count, 'domain instruction')} on {counted(len(self.findings), 'edge')}"

    def why(self, op: object, other: object = None) -> Why:
        """Which edges of an instruction get a domain, or whether the edge between two does."""
        return super().why(op, other)

    def explain(self, *things: Thing) -> Why:
        ops = [Op(self.original, row) for row in sorted({thing.index for thing in things})]
        edges = [edge for edge in self.edges if all(op in edge for op in ops)]
        steps = [Step(f"{a} {_placed(a)}, but its user {b} {_placed(b)}", b) for a, b in edges[:8]]
        if len(ops) == 1:
            size = counted(len(self.members(ops[0])), "instruction")
            summary = f"{ops[0]} {_placed(ops[0])}, in a domain of {size}. {_crossings(len(edges))} to another."
        elif edges:
            summary = f"The edge from {ops[0]} to {ops[1]} gets a domain: {steps.pop().text}."
        elif ops[0].index in hlo.operands(self.original, ops[1].index):
            summary = f"The edge from {ops[0]} to {ops[1]} gets no domain: its ends do not differ in sharding."
        else:
            summary = f"No data edge joins {listed(ops)}, so no domain instruction stands between them."
        ends = [end for edge in edges for end in edge]
        return Why(summary, steps, RULE, list(dict.fromkeys(ends + ops)))

    def marks(self) -> Marks:
        numbers, distinct = hlo.shardings(self.original)
        regions = Regions(self._domain, numbers, [hlo.sharding_words(sharding) for sharding in distinct])
        return Marks(edges={"domain": self._edges}, regions=regions)


def _placed(op: Op) -> str:
    sharding = hlo.sharding(op.program, rule.behind_domains(op.program)[op.index])
    if hlo.device_in(sharding) is None:
        return f"has {sharding or 'no sharding'}"
    return f"is on {hlo.sharding_words(sharding)}"


def _crossings(count: int) -> str:
    if count > 1:
        return f"{count} of its edges cross"
    return "One of its edges crosses" if count else "None of its edges crosses"


def isolate_domains(program: Program) -> Domains:
    """Put a domain instruction on each edge of an HLO module whose ends are sharded differently.

    >>> import tfcompkit as tk
    >>> b = tk.HloBuilder()
    >>> data = b.recv("f32[4]", channel=1, sharding=0, name="data")
    >>> tk.isolate_domains(b.build(b.negate(data, sharding=1)))
    Domains: 1 domain instruction on 1 edge
      data -> negate
    """
    return Domains(program)
