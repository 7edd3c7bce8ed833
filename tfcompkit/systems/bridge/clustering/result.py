"""The result of TPU clustering."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from tfcompkit.explain.marks import Marks, Regions, flags_of
from tfcompkit.explain.result import Finding, Result, Thing, only
from tfcompkit.explain.why import Hazard, Why, counted, listed
from tfcompkit.ir import queries
from tfcompkit.ir.arrays import filled, where
from tfcompkit.ir.draft import without_collection
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.op_types import ISLAND, SWITCH
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.bridge.clustering.coarsening import coarsened
from tfcompkit.systems.bridge.clustering.rule import Formation
from tfcompkit.systems.bridge.clustering.why import RULE, Explainer, plain
from tfcompkit.systems.bridge.clustering.witness import CLUSTER, MARK, METADATA, TPU_OPS, Fault
from tfcompkit.systems.effects.accesses import accesses
from tfcompkit.systems.pruning.result import prune

NOTES = {"before": "stays before", "after": "moves after"}


class Refusal(NamedTuple):
    op: Op
    why: Why


def _graphs_to_coarsen(program: Program) -> list[int]:
    """Those in which metadata is alone in its island, where it could gather nothing."""
    structure = program.structure
    nodes = structure.nodes[where(structure.is_a(METADATA))]
    return np.unique(structure.parent[nodes[structure.is_a(ISLAND)[nodes]]]).tolist()


def _risks_of_coarsening(program: Program, graphs: list[int]) -> Iterator[Hazard]:
    """An island runs whole, or not at all."""
    structure = program.structure
    needed = prune(program, preserve=TPU_OPS).program
    spans = accesses(program).total
    for node in where(np.isin(structure.parent, graphs)).tolist():
        op = Op(program, int(structure.wrapped[node]))
        if op.type in (SWITCH, "tf_executor._SwitchN"):
            text = "may make a value dead, and with it all of a merged island: expected a functionalized graph"
            yield Hazard("dead", op, f"{op} {text}")
        elif spans.hi[node] > spans.lo[node] and op not in needed:
            text = "is not needed, but its effect would happen in a merged island: expected it fetched or removed"
            yield Hazard("forced", op, f"{op} {text}")


class Clusters(Result):
    """The ops that are marked for a TPU, gathered into clusters. `program` is the new program.

    If there can be none, `refusal` says why, and `program` raises that. `coarsened` is the program in between, with its
    islands merged.
    """

    name = "cluster"
    title = "Clusters"
    dialects = ("tf",)
    rows_key = "ops"
    in_report = False
    as_tensorflow = False

    @without_collection()
    def __init__(self, program: Program) -> None:
        super().__init__(program)
        graphs = _graphs_to_coarsen(program)
        self.coarsened = coarsened(program, graphs) if graphs else program
        self._risks = list(_risks_of_coarsening(program, graphs)) if graphs else []
        self._formation = Formation(self.coarsened, self.as_tensorflow)
        self._outcome = self._formed()

    def _formed(self) -> Program | Refusal:
        if self._risks and not self.as_tensorflow:
            _, op, message = self._risks[0]
            return Refusal(op, plain(f"{message}.", op))
        try:
            return self._formation.run()
        except Fault as fault:
            return Refusal(self._explainer.op(fault.op), self._explainer.refusal(fault))
        except InputError as error:  # a value has taken the place of one of another type
            main = Op(self.original, self.original.graph.entry)
            return Refusal(main, plain(f"The clustered program is not valid, as {error.message}.", main))

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.original, self._formation)

    @property
    def refusal(self) -> Why | None:
        """Why the program cannot be clustered; None if it can."""
        return replace(self._outcome.why, analysis=self.analysis) if isinstance(self._outcome, Refusal) else None

    @property
    def _culprits(self) -> list[Op]:
        return [self._outcome.op] if isinstance(self._outcome, Refusal) else []

    @property
    def program(self) -> Program:
        if isinstance(self._outcome, Refusal):
            raise self._outcome.op.error(self._outcome.why.summary.removesuffix("."))
        return self._outcome

    def _ops(self, kind: str) -> list[Op]:
        return sorted((op for op, role in self._explainer.roles.items() if role.kind == kind), key=lambda op: op.index)

    @property
    def members(self) -> dict[str, list[Op]]:
        """The ops of each cluster, by its name."""
        found: dict[str, list[Op]] = {}
        for op in self._ops("member"):
            found.setdefault(self._explainer.roles[op].cluster.name, []).append(op)
        return found

    @property
    def before(self) -> list[Op]:
        """The ops that stood between a cluster's members, and stay before it."""
        return self._ops("before")

    @property
    def after(self) -> list[Op]:
        """Those that move after it."""
        return self._ops("after")

    @cached_property
    @without_collection()
    def findings(self) -> Sequence[Finding]:
        if self.refusal:
            steps = [Finding(step.text, [step.op]) for step in self.refusal.steps]
            return [Finding(self.refusal.summary, self._culprits, status="fault"), *steps]
        found = []
        for one in self._formation.clusters:
            ops = [*map(self._explainer.op, one.members)]
            found.append(Finding(f"{one.name!r}, on {counted(one.replicas, 'replica')}: {listed(ops)}", ops))
        roles = self._explainer.roles
        return found + [Finding(f"{op} moves after {roles[op].cluster.name!r}", [op]) for op in self.after]

    @property
    def heading(self) -> str:
        if self.refusal:
            return "the program is refused"
        clusters = self._formation.clusters
        if not clusters:
            return "no op is marked for a TPU cluster that has metadata"
        ops = counted(sum(len(one.members) for one in clusters), "op")
        return f"{ops} in {counted(len(clusters), 'cluster')}; {len(self.after):,} moved after"

    @cached_property
    def warnings(self) -> list[Hazard]:
        """Where TensorFlow's way may change results, and the marked ops that are left out."""
        if self.refusal:
            return []
        program = self.program
        structure = program.structure
        is_marked = queries.has_attribute(program, MARK) & ~structure.is_a(CLUSTER)
        left = [self.original[Op(program, op)] for op in where(is_marked).tolist()]
        left_out = [Hazard("unclustered", op, f"{op} is marked for a cluster, but is in none") for op in left]
        return [*self._risks, *map(self._explainer.hazard, self._formation.doubts), *left_out]

    def rows(self) -> list[dict[str, object]]:
        """One dict per op that has a `role` in a cluster, as `pandas.DataFrame` takes them."""
        roles = sorted(self._explainer.roles.items(), key=lambda pair: pair[0].index)
        return [{"op": op.name, "type": op.type, "cluster": role.cluster.name, "role": role.kind} for op, role in roles]

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"refusal": self.refusal and self.refusal.to_dict()}

    def explain(self, *things: Thing) -> Why:
        """Why an op is in a cluster, before it, after it or gone. Of a refused program: why it is refused."""
        thing = only(things)
        if self.refusal:
            return self.refusal
        if not isinstance(thing, Op):
            return Why(f"{thing} is an argument, and only ops are clustered.", [], RULE, [thing])
        return self._explainer.about(thing)

    def marks(self) -> Marks:
        clusters = self._formation.clusters
        structure = self.original.structure
        kind = filled(len(structure), 0)
        for number, one in enumerate(clusters, 1):
            for op in map(self._explainer.op, one.members):
                kind[structure.first[structure.node(op.index)] : structure.node(op.index) + 1] = number
        legend = [(number, f"cluster {one.name!r}") for number, one in enumerate(clusters, 1)]
        flags = {"invalid": flags_of(self.original, self._culprits)}
        return Marks(flags, regions=Regions(kind, kind, [""] * (len(clusters) + 1), legend))

    def note(self, op: Op) -> str:
        role = self._explainer.roles.get(op)
        return NOTES.get(role.kind, "") if role and not self.refusal else ""

    def figures(self) -> dict[str, str]:
        return {op.name: f"{role.kind} of {role.cluster.name}" for op, role in self._explainer.roles.items()}


class TensorFlowsClusters(Clusters):
    """The same as TensorFlow's pass gives, even where that changes what the program does."""

    as_tensorflow = True


def cluster(program: Program, *, as_tensorflow: bool = False) -> Clusters:
    """Gather the ops that bear one `_tpu_replicate` into a `tf_device.cluster`, replicated as its metadata says.

    A graph's islands are merged first. The order of effects is kept, or else the program is refused. With
    `as_tensorflow=True` the answer is that of TensorFlow's pass, and `warnings` says what it may change.

    >>> import tfcompkit as tk
    >>> result = tk.cluster(tk.example("tpu_step.flat"))
    >>> result.members, result.after
    ({'step': [loss, update, scaled]}, [peek])
    >>> result.why("peek").summary
    "peek moves after the cluster 'step', on which it depends."
    """
    return TensorFlowsClusters(program) if as_tensorflow else Clusters(program)
