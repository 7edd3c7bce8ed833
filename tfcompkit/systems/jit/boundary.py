"""The check of what goes in and out of the compiled function: no lists, and only variables on its own device."""

import re
from collections.abc import Iterator

from tfcompkit.explain.why import Step
from tfcompkit.ir.placement import argument_devices, short_name
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.constants.order import is_compiled
from tfcompkit.systems.jit.compiled import Compiled
from tfcompkit.systems.jit.fault import Fault
from tfcompkit.systems.jit.sources import inputs_of, results_of, way_back
from tfcompkit.systems.jit.used_ops import arguments_of

LIST_RULE = "A TensorList, or any other variant, has one form in XLA and another in TensorFlow, and neither converts."
LIST_FIX = (
    "Pass the stacked tensor in its place. If a gradient made the list, put the GradientTape inside the function."
)
DEVICE_RULE = "A compiled function runs on one device, and takes its variables in place."


def crossings(compiled: Compiled) -> list[Fault]:
    """The lists and variables that cannot pass between TensorFlow and XLA."""
    return [*_crossing_lists(compiled), *_distant_variables(compiled)]


def _crossing_lists(compiled: Compiled) -> Iterator[Fault]:
    """The variants that the function takes and uses, or returns."""
    taken = {argument for argument in _arguments(compiled) if _is_variant(argument)}
    for site in compiled.sites() if taken else ():
        for argument in taken.intersection(inputs_of(site.op)):
            taken.remove(argument)
            problem = f"{site.node} takes the list {argument} from outside the compiled function."
            yield site.fault("list", problem, LIST_FIX, rule=LIST_RULE, path=(argument, site.op), cause="boundary")
    for op in dict.fromkeys(result.op for result in results_of(compiled.function) if _is_variant(result)):
        if op:
            problem = f"{op} gives a list that leaves the compiled function."
            yield Fault("list", op, op.node, problem, LIST_FIX, LIST_RULE, cause="boundary")


def _arguments(compiled: Compiled) -> list[Value]:
    return [Value(compiled.program, value) for value in arguments_of(compiled.program, compiled.function.index)]


def _is_variant(value: Value) -> bool:
    return "!tf_type.variant" in value.type


def _distant_variables(compiled: Compiled) -> Iterator[Fault]:
    """The variables that the graph puts on another device than the call."""
    handles = [argument for argument in _arguments(compiled) if compiled.program.structure.is_resource[argument.index]]
    stated = argument_devices(compiled.program) if handles else {}
    for chain in _ways_in(compiled.function) if handles else ():
        firsts = [list(way_back(handle, chain))[-1] for handle in handles]
        homes = [_device_of(first.op) if first.op else _numbered(stated.get(first.index, "")) for first in firsts]
        default = "GPU:0" if any(home.startswith("GPU") for home in homes) else "CPU:0"
        runs_on = next(filter(None, map(_device_of, reversed(chain))), default)
        is_certain = chain or len(set(filter(None, homes))) > 1
        for handle, first, home in zip(handles, firsts, homes):
            if home and home != runs_on:
                op = chain[-1] if chain else next(iter(handle.users), compiled.function)
                yield Fault(
                    "device",
                    op,
                    op.node,
                    f"The variable {first.op or first} is on {home}, but the compiled function runs on {runs_on}.",
                    f'Read the variable outside and pass its value in, or call the function under tf.device("{home}").',
                    DEVICE_RULE,
                    chain=chain[:-1],
                    doubt=None if is_certain else f"it may be called on {home}",
                    steps=(Step(f"the variable is on {home}", first.op or op), Step(f"{op} takes it on {runs_on}", op)),
                    path=(first.op or first, op),
                )


def _ways_in(function: Op) -> Iterator[tuple[Op, ...]]:
    """For each call of a function, a chain that leads to it. An empty one if there is no call."""
    program = function.program
    callers: dict[int, list[Op]] = {}
    for callee, call in zip(*program.graph.calls):
        if is_compiled(program)[call]:
            callers.setdefault(int(callee), []).append(Op(program, int(call)))
    if function.index not in callers:
        yield ()
    for call in callers.get(function.index, ()):
        chain = [call]
        while (outer := callers.get(program.structure.function[chain[-1].index])) and outer[0] not in chain:
            chain.append(outer[0])
        yield tuple(reversed(chain))


def _device_of(op: Op) -> str:
    return _numbered(str(op.attrs.get("device", "")))


def _numbered(device: str) -> str:
    """Such as "CPU:1", or "" if the name leaves the type or the number open."""
    found = re.search(r"[CG]PU:\d+$", short_name(device).upper())
    return found[0] if found else ""
