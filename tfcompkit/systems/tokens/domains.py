"""Sharding domains: the isolator, and the remover that undoes it. (XLA's hlo_domain_isolator.cc and _remover.cc)

A `domain` instruction stands on an edge whose two ends are sharded differently, so that no pass merges them.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from tfcompkit.explain.why import Shown, Step, Why, counted, listed, report
from tfcompkit.ir.hlo import edits, text
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.hlo.program import HloProgram, checked_hlo
from tfcompkit.ir.hlo.rewrite import Rewrite
from tfcompkit.ir.kernel import Ints, flattened, follow, ints, kernel, where
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op

RULE = (
    "An edge gets a domain instruction if its two ends differ in sharding, also if just one has none. Edges from one "
    "operand to users of one sharding share it."
)


@kernel
def components(count: int, one: Ints, other: Ints) -> Ints:
    """For each of `count` things, the first of those that the pairs join it to."""
    leader = np.arange(count, dtype=np.int32)
    for pair in range(len(one)):
        a, b = one[pair], other[pair]
        while leader[a] != leader[b]:
            a, b = (a, b) if leader[a] > leader[b] else (b, a)
            above, leader[a] = leader[a], leader[b]
            a = above
    for thing in range(count):
        leader[thing] = leader[leader[thing]]
    return leader


def _data_edges(program: Program) -> tuple[Ints, Ints]:
    return flattened(hlo.operand_lists(program), where(hlo.is_instruction(program)))


class Boundary(NamedTuple):
    operand: Op
    user: Op

    def __repr__(self) -> str:
        return f"{self.operand} -> {self.user}"


class Domains(Shown):
    """Where domains meet. `original` is the module that was given, and `program` has the domain instructions."""

    def __init__(self, program: HloProgram) -> None:
        self.original, rows, lists = program, program.structure.rows, hlo.inputs(program)
        (operands, users), sharding, is_domain = (
            _data_edges(program),
            hlo.shardings(program)[0],
            hlo.having(program, "domain"),
        )
        behind = rows.copy()
        behind[is_domain] = lists.items[lists.lo[is_domain]]
        self._behind = follow(behind)
        crosses = (sharding[self._behind[operands]] != sharding[users]) & ~is_domain[users]
        self._edges = np.unique(np.stack([users[crosses], operands[crosses]], axis=1), axis=0).tolist()
        inner = ~crosses & ~is_domain[users] & ~is_domain[operands]
        self._region = components(len(rows), operands[inner], users[inner])

    @property
    def edges(self) -> list[Boundary]:
        """The edges that get a domain instruction."""
        return [Boundary(Op(self.original, operand), Op(self.original, user)) for user, operand in self._edges]

    @property
    def count(self) -> int:
        """How many domain instructions are made."""
        return len({(operand, hlo.sharding(self.original, user)) for user, operand in self._edges})

    def members(self, op: object) -> list[Op]:
        """The instructions of the domain that this one is in, once the domains are isolated."""
        same = self._region == self._region[edits.instruction(self.original, op)]
        return [Op(self.original, member) for member in where(same).tolist()]

    @cached_property
    def program(self) -> HloProgram:
        program, rewrite, made, changed = self.original, Rewrite(self.original), {}, dict[int, list[int]]()
        for user, operand in self._edges:
            entry, exit = (hlo.sharding(program, op) or "{}" for op in (user, self._behind[operand]))
            if (operand, entry) not in made:
                texts, name = (
                    {"domain": f'{{kind="sharding", entry={entry}, exit={exit}}}'},
                    hlo.written_name(program, operand),
                )
                made[operand, entry] = rewrite.add(
                    f"{name}_domain", "domain", [operand], hlo.shape(program, operand), texts, at=user
                )
            operands = changed.get(user) or hlo.operands(program, user)
            changed[user] = [made[operand, entry] if op == operand else op for op in operands]
        for user, operands in changed.items():
            rewrite.set_inputs(user, operands)
        return rewrite.finish()

    def _placed(self, op: int) -> str:
        sharding = hlo.sharding(self.original, self._behind[op])
        return (
            f"is on {hlo.sharding_words(sharding)}"
            if hlo.device_in(sharding) is not None
            else f"has {sharding or 'no sharding'}"
        )

    def why(self, op: object, other: object = None) -> Why:
        """Which edges of an instruction get a domain, or whether the edge between two does."""
        program, rows = self.original, {edits.instruction(self.original, end) for end in (op, other) if end is not None}
        views = [Op(program, row) for row in sorted(rows)]
        edges = [(Op(program, operand), Op(program, user)) for user, operand in self._edges if rows <= {user, operand}]
        steps = [
            Step(f"{a} {self._placed(a.index)}, but its user {b} {self._placed(b.index)}", b) for a, b in edges[:8]
        ]
        if len(views) == 1:
            size = counted(len(self.members(views[0])), "instruction")
            crossing = (
                f"{len(edges)} of its edges cross"
                if len(edges) > 1
                else f"{'One' if edges else 'None'} of its edges crosses"
            )
            summary = f"{views[0]} {self._placed(views[0].index)}, in a domain of {size}. {crossing} to another."
        elif views[0].index not in hlo.operands(program, views[1].index):
            summary = f"No data edge joins {listed(views)}, so no domain instruction stands between them."
        else:
            reason = steps.pop().text if edges else "its ends do not differ in sharding"
            summary = f"The edge from {views[0]} to {views[1]} gets {'a' if edges else 'no'} domain: {reason}."
        return Why(
            summary,
            steps,
            RULE,
            list(dict.fromkeys([*(end for edge in edges for end in edge), *views])),
            None,
            "domains",
        )

    def rows(self) -> list[dict[str, object]]:
        """One dict per edge, as `pandas.DataFrame` takes them."""
        return [{"operand": edge.operand.name, "user": edge.user.name} for edge in self.edges]

    def __repr__(self) -> str:
        heading = f"Domains: {counted(self.count, 'domain instruction')} on {counted(len(self._edges), 'edge')}"
        return report(
            heading,
            [f"{Op(self.original, a)} -> {Op(self.original, b)}" for b, a in self._edges[:20]],
            len(self._edges),
        )


def isolate_domains(program: Program) -> Domains:
    """Put a domain instruction on each edge of an HLO module whose ends are sharded differently.

    >>> import tfcompkit as tk
    >>> b = tk.HloBuilder()
    >>> data = b.recv("f32[4]", channel=1, sharding=0, name="data")
    >>> tk.isolate_domains(b.build(b.negate(data, sharding=1)))
    Domains: 1 domain instruction on 1 edge
      data -> negate
    """
    return Domains(checked_hlo(program))


def _votes(program: Program, region: Ints) -> dict[int, dict[str, int]]:
    """For each domain: the shardings that its borders name, or else its instructions have, each with a witness."""
    at_borders, inside = dict[int, dict[str, int]](), dict[int, dict[str, int]]()
    for op in hlo.rows_of(program, "domain").tolist():
        sides = text.entries(hlo.texts(program, op).get("domain", "")) or {}
        for key, ops in (("exit", hlo.operands(program, op)), ("entry", hlo.users(program, op))):
            for end in ops if (sharding := hlo.usual_sharding(sides.get(key, ""))) else ():
                at_borders.setdefault(region[end], {}).setdefault(sharding, op)
    for op in where(hlo.shardings(program)[0] > 0).tolist():
        inside.setdefault(region[op], {}).setdefault(hlo.sharding(program, op), op)
    return inside | at_borders


def remove_domains(program: Program) -> HloProgram:
    """Give each instruction without a sharding that of its domain, and delete the domain instructions.

    A domain is a set of instructions that data edges join without passing a domain instruction.

    >>> import tfcompkit as tk
    >>> b = tk.HloBuilder()
    >>> module = b.build(b.negate(b.recv("f32[4]", channel=1, sharding=0)))
    >>> tk.remove_domains(module)["negate"].attrs["sharding"]
    Raw('{maximal device=0}')
    >>> "sharding" in tk.remove_domains(tk.isolate_domains(module).program)["negate"].attrs
    False
    """
    module = checked_hlo(program)
    (operands, users), is_domain, rewrite = _data_edges(module), hlo.having(module, "domain"), Rewrite(module)
    inner = ~is_domain[operands] & ~is_domain[users]
    region = components(len(is_domain), ints(operands[inner]), ints(users[inner]))
    votes = _votes(module, region)
    for op in where((hlo.shardings(module)[0] == 0) & hlo.is_instruction(module) & ~is_domain).tolist():
        whole = {sharding: by for sharding, by in votes.get(region[op], {}).items() if not sharding.startswith("{{")}
        if len(whole) > 1:
            (first, a), (second, b), *_ = whole.items()
            raise Op(module, op).error(
                f"{Op(module, op)} has no sharding, and in its domain {Op(module, a)} says {first} but {Op(module, b)} "
                f"says {second}: expected one sharding per domain, as isolate_domains leaves them"
            )
        for sharding in whole:
            rewrite.set_texts(op, {**hlo.texts(module, op), "sharding": sharding})
    rewrite.bypass({op: hlo.operands(module, op)[0] for op in where(is_domain).tolist()})
    return rewrite.finish()
