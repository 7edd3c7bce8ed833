"""The check of kernels: XLA must have one for each op, with its dtypes. (ValidateGraph, in xla_compiler.cc)"""

import json
from collections.abc import Hashable, Iterator
from functools import cache
from pathlib import Path

from tfcompkit.explain.why import listed
from tfcompkit.ir import queries, registry, syntax
from tfcompkit.ir.arrays import row
from tfcompkit.ir.op_types import CALLS, tf_types
from tfcompkit.ir.structure import MUST_COMPILE, SIGNATURE
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.constants.inputs import input_names
from tfcompkit.systems.jit.compiled import Compiled, Site
from tfcompkit.systems.jit.fault import Fault
from tfcompkit.systems.jit.kernel_fixes import STRINGS, fix_for
from tfcompkit.systems.jit.rule import OLD_CONTROL_FLOW
from tfcompkit.systems.jit.used_ops import is_kept

RULE = "XLA needs a kernel for each op that is left after pruning and constant folding, even in a branch not taken."
FUNCTIONALIZE = "Trace it with TensorFlow 2's control flow, or rewrite the graph with tfcompkit.functionalize."
STRING = syntax.element_type("string")
# In a graph, these stand for what a function would be given.
ARGUMENTS = tf_types("Placeholder PlaceholderV2 VarHandleOp")
EASIEST_CASTS = ("i32", "i64", "f32", "f64", "complex<f32>")


@cache
def kernels(device: str) -> dict[str, dict[str, set[str]]]:
    """Per op type: the dtypes that each attribute may have. tests/reference/make_xla_kernels.py makes the file."""
    table = json.loads(Path(__file__).with_name("registry.json").read_bytes())
    dtypes = [set(map(syntax.element_type, words.split())) for words in table["dtypes"]]
    return {
        f"tf.{op}": {attribute: dtypes[number] for attribute, number in constraints.items()}
        for op, constraints in (table["CPU"] | table[device]).items()
        if constraints is not None
    }


def missing_kernels(compiled: Compiled) -> Iterator[Fault]:
    """The ops that have no kernel, or none for their dtypes, and the strings that go into the function or out."""
    with_a_kernel = set()
    for site in compiled.sites():
        kind = _kind(site.op)
        if kind in with_a_kernel:
            continue
        if fault := _fault_at(site, compiled.device):
            yield fault
        else:
            with_a_kernel.add(kind)
    yield from _strings_at_the_boundary(compiled)


def _kind(op: Op) -> Hashable:
    """All that decides whether an op has a kernel. A large program has few kinds."""
    structure = op.structure
    inputs = structure.value_type[row(op.program.graph.inputs, op.index)]
    results = structure.value_type[row(structure.results, op.index)]
    return op.type, op.program.attribute_sets[op.index], inputs.tobytes(), results.tobytes()


def _fault_at(site: Site, device: str) -> Fault | None:
    op = site.op
    if op.type in OLD_CONTROL_FLOW:
        problem = f"{site.node} is TensorFlow 1's control flow, which has no XLA kernel."
        return site.fault("kernel", problem, FUNCTIONALIZE, rule=RULE)
    signature = registry.signature(op.type)
    is_tensorflows = op.type.startswith("tf.") and signature and signature.inputs is not None
    if not is_tensorflows or op.type in ARGUMENTS or op.type in CALLS:
        return None
    if op.type not in kernels(device):
        return site.fault("kernel", f"{site.title} has no XLA kernel.", fix_for(op), rule=RULE)
    for attribute, dtype in _dtypes(op):
        allowed = kernels(device)[op.type].get(attribute)
        if allowed is not None and dtype not in allowed:
            problem = f"{site.title} has no XLA kernel for {dtype.removeprefix('!tf_type.')}."
            return site.fault("dtype", problem, _fix_for_dtype(op, dtype, allowed), rule=RULE)
    return None


def _dtypes(op: Op) -> Iterator[tuple[str, str]]:
    """Each attribute that gives the dtype of an input or a result, with that dtype."""
    signature = registry.signature(op.type)
    assert signature
    attribute_of = {argument.name: argument.type for argument in signature.inputs or ()}
    inputs = zip(map(attribute_of.get, input_names(op.program, op.index)), op.operands)
    results = zip((argument.type for argument in signature.outputs or ()), op.results)
    for attribute, value in (*inputs, *results):
        dtype = syntax.element_of(value.type).partition("<tensor")[0]  # a resource may say what it holds
        if attribute and value.is_data and dtype != value.type and not dtype.endswith("ref"):
            yield attribute, dtype


def _fix_for_dtype(op: Op, dtype: str, allowed: set[str]) -> str:
    if dtype == STRING:
        return STRINGS
    is_float = dtype.startswith(("f", "bf"))
    casts = [cast for cast in EASIEST_CASTS if cast in allowed and not (is_float and cast.startswith("i"))]
    if not casts or dtype.startswith(("complex", "!")):
        return fix_for(op)
    return f"Cast its input to {casts[0]} with tf.cast, and the result back."


def _strings_at_the_boundary(compiled: Compiled) -> Iterator[Fault]:
    function = compiled.function
    if not function.regions[0]:
        return
    site = Site(function)
    taken = [value for value in function.regions[0][0].arguments if syntax.element_of(value.type) == STRING]
    passed = [value for value in taken if not _may_be_unfed(value)]
    if passed or (taken and not queries.attribute(compiled.program, function.index, SIGNATURE)):
        problem = f"{function} takes strings as {listed(passed or taken)}, and XLA has no such type."
        doubt = "" if passed else "only pruned ops take them, so they may not be fed"
        yield site.fault("dtype", problem, STRINGS, doubt, rule="XLA compiles every argument, used or not.")
    if STRING in map(syntax.element_of, queries.signature(compiled.program, function.index)[1]):
        yield site.fault("dtype", f"{function} returns strings, and XLA has no such type.", STRINGS)


def _may_be_unfed(argument: Value) -> bool:
    """A main graph's arguments are all its Placeholders, among them the saver's and those of other signatures."""
    program = argument.program
    if argument.owner.index != program.graph.entry or f"tf.{MUST_COMPILE}" in argument.owner.attrs:
        return False
    return bool(argument.users) and not any(is_kept(program)[user.index] for user in argument.users)
