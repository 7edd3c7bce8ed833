"""How a compiled function starts. XLA knows only the arguments that TensorFlow's analysis asks for."""

from tfcompkit.ir.op_types import DIRECT_CALL
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.constants.result import consts
from tfcompkit.systems.constants.rule import shares_a_branch
from tfcompkit.systems.jit.state import State, arising
from tfcompkit.systems.jit.used_ops import arguments_of

CACHED = "what TensorFlow's cache forgets depends on what it has compiled before"


def at_entry(program: Program, function: int) -> list[State]:
    overlooked = _overlooked(program, function)
    states = []
    for value in arguments_of(program, function):
        node = program.graph.size + value
        state = arising(node, "overlooked", doubt=overlooked[value]) if value in overlooked else State()
        states.append(state._replace(from_argument=True, variable=node))
    return states


def _overlooked(program: Program, function: int) -> dict[int, str]:
    """The arguments whose need TensorFlow misses, each with any doubt of that."""
    if not program.structure.is_a(DIRECT_CALL).any() and not shares_a_branch(program):
        return {}
    true = consts(program.with_landmark("consts", "today"), Op(program, function))
    missed = set(true.arguments) - set(true.as_tensorflow.arguments)
    meant = set(consts(true.program, true.function, intended=True, as_tensorflow=True).arguments)
    return {argument.index: CACHED if argument in meant else "" for argument in missed}
