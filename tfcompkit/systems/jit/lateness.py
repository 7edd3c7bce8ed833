"""When XLA can know a value, and how an op hands that on. (XLA's value_inference.cc, and TensorFlow's XLA kernels)

XLA follows each element of a tensor on its own. So a value is *certainly* late only if it came by way of ops that are
listed here, each of which was tried on TensorFlow 2.22. Past any other op, it carries a doubt.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from tfcompkit.ir import tensors
from tfcompkit.ir.views import Op
from tfcompkit.systems.constants import nodes as const_graph

KNOWN, BOUNDED, RUN_TIME = range(3)
SIMPLIFIED = "XLA may see that the late value is not the one that is used"
FOLDED_ELSEWHERE = "TensorFlow may compute it before XLA sees it"
OTHER_DIMENSION = "XLA may find that the size which is used is fixed"


def op_types(names: str) -> frozenset[str]:
    return frozenset(f"tf.{name}" for name in names.split())


# A late element of any operand makes an element of the result late.
ELEMENTWISE = op_types("""
    Abs Add AddN AddV2 Cast Ceil Equal Exp Floor FloorDiv FloorMod Greater GreaterEqual Less LessEqual Log LogicalAnd
    LogicalNot LogicalOr Maximum Minimum Mul Neg NotEqual Pow RealDiv Round Sqrt Square StopGradient Sub
""")
REDUCING = op_types("All Any ArgMax ArgMin MatMul Max Mean Min Prod Sum")
SCANNING = op_types("Cumprod Cumsum")
REARRANGING = op_types("BroadcastTo ExpandDims Fill Reshape ReverseV2 Squeeze Tile Transpose")
# These keep only some elements, or mix late ones with others.
PICKING = op_types("GatherV2 Split TensorListGetItem TensorListPopBack Unpack")
JOINING = op_types("ConcatV2 Pack")
CHOOSING = op_types("Select SelectV2")
# XLA does not work out their results from an argument's value.
UNEVALUATED = SCANNING | op_types("MatMul TensorListSetItem TensorScatterUpdate")


class Trail(NamedTuple):
    node: int
    earlier: Trail | None


class State(NamedTuple):
    """When a value is known. If not at compile time, `trail` leads back to the `cause`."""

    level: int = KNOWN
    doubt: str = ""
    cause: str = ""
    trail: Trail | None = None
    size: State | None = None  # the state of its size, if that varies
    mixed: bool = False  # some of its elements may be known earlier
    known_rows: int = 0  # if it is mixed only in its first rows: how many
    from_argument: bool = False  # so constant folding cannot compute it
    variable: int = -1  # for a handle, the node that introduced it

    def at(self, node: int) -> State:
        if not self.trail and not self.size:
            return self
        return self._replace(trail=self.trail and Trail(node, self.trail), size=self.size and self.size.at(node))

    def doubted(self, doubt: str) -> State:
        """The first doubt stays."""
        return self._replace(doubt=self.doubt or doubt) if self.level > KNOWN else self

    def without_trails(self) -> State:
        return self._replace(trail=None, cause="", size=self.size and self.size.without_trails())


def arising(node: int, cause: str, level: int = RUN_TIME, doubt: str = "") -> State:
    return State(level, doubt, cause, Trail(node, None))


def lateness(state: State) -> tuple[int, bool, bool]:
    """Sorts the state that is most surely late to the end."""
    return state.level, not state.doubt, not state.mixed


def worst(states: Iterable[State]) -> State:
    """The latest known of some values, with a size that varies if any of theirs does."""
    states = list(states)
    sizes = [state.size for state in states if state.size]
    return max(states, key=lateness, default=State())._replace(
        size=worst(sizes) if sizes else None,
        known_rows=0,
        from_argument=any(state.from_argument for state in states),
        variable=-1,
    )


def constant_input(op: Op, place: int) -> tensors.Array | None:
    return const_graph.constant(const_graph.source_op(op, place))


def handed_on(op: Op, inputs: Sequence[State]) -> State:
    """The state of the results of an op that only computes."""
    state = worst(inputs).at(op.index)
    if state.size and op.type not in ELEMENTWISE:
        state = state._replace(size=state.size.doubted(OTHER_DIMENSION))
    if state.level == KNOWN and state.from_argument and op.type in UNEVALUATED:
        return state._replace(level=RUN_TIME, doubt=FOLDED_ELSEWHERE, cause="unevaluated", trail=Trail(op.index, None))
    if state.level == KNOWN or op.type in ELEMENTWISE | REDUCING | REARRANGING:
        return state
    if op.type in SCANNING and not op.attrs.get("exclusive"):
        return state
    if op.type in JOINING:
        return _joined(op, inputs, state)
    if op.type in PICKING:
        return state.doubted(SIMPLIFIED) if state.mixed else state
    if op.type == "tf.StridedSlice" and len(inputs) == 4:
        return state._replace(mixed=False) if _slices_late_rows(op, inputs) else state.doubted(SIMPLIFIED)
    if op.type in CHOOSING and len(inputs) == 3:
        by_condition = lateness(inputs[0]) >= lateness(state)
        by_both_sides = all(lateness(side) >= (state.level, True, True) for side in inputs[1:])
        return state if by_condition or by_both_sides else state.doubted(SIMPLIFIED)
    return state.doubted(f"XLA may be able to work out the result of {op.type[3:]}")


def _joined(op: Op, inputs: Sequence[State], state: State) -> State:
    parts = inputs[:-1] if op.type == "tf.ConcatV2" else inputs
    earlier = [place for place, part in enumerate(parts) if lateness(part) < (state.level, not state.doubt, True)]
    if not earlier:
        return state
    if earlier == [0] and op.type == "tf.ConcatV2" and constant_input(op, -1) == 0:
        first = constant_input(op, 0)
        if first is not None and first.ndim == 1:
            return state._replace(mixed=True, known_rows=len(first))
    return state._replace(mixed=True)


def _slices_late_rows(op: Op, inputs: Sequence[State]) -> bool:
    """Whether a strided slice is sure to have elements, and only late ones."""
    whole, begin = inputs[:2]
    masks = {
        key: int(op.attrs.get(f"{key}_mask", 0)) for key in ("begin", "end", "shrink_axis", "new_axis", "ellipsis")
    }
    if begin.level >= max(whole.level, BOUNDED):  # a late index
        return masks["shrink_axis"] == 1 and not masks["begin"] & 1 and not begin.mixed
    starts, ends, strides = (constant_input(op, place) for place in (1, 2, 3))
    if starts is None or ends is None or strides is None:
        return False
    source = const_graph.source_op(op, 0)
    if source and source.type == "tf.Shape":  # only the first size is sure to vary
        return masks["shrink_axis"] == 1 and starts.tolist() == [0]
    if whole.mixed and (not whole.known_rows or starts.size != 1 or masks["new_axis"] or masks["ellipsis"]):
        return False
    for axis, (start, end, stride) in enumerate(zip(starts.flat, ends.flat, strides.flat)):
        has = {key for key, mask in masks.items() if mask >> axis & 1}
        if has & {"new_axis", "ellipsis"}:
            continue
        if "shrink_axis" in has:
            is_late = start >= whole.known_rows or not whole.mixed
        else:
            first = 0 if "begin" in has else start
            is_late = stride == 1 and first == whole.known_rows and ("end" in has or end > first)
        if not is_late:
            return False
    return True
