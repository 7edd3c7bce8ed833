"""The controls that come with an analysis: for the facts of the selected op that it reads, and for its landmark."""

from collections.abc import Callable, Sequence

from tfcompkit.explain.result import Result, Thing
from tfcompkit.ir import queries, registry
from tfcompkit.ir.arrays import row
from tfcompkit.ir.facts import EMBEDDING, INSTANCE_RULES, Effect
from tfcompkit.ir.op_types import FUNCTION
from tfcompkit.ir.placement import argument_devices, short_name
from tfcompkit.ir.views import Op, Value
from tfcompkit.systems.constants.inputs import EXPLICIT, const_input_names, input_names
from tfcompkit.view.edit import Control, Edit
from tfcompkit.view.editing import attribute_control

USUAL_DEVICES = ("/device:TPU:0", "/device:TPU:1", "/device:TPU:2", "/device:CPU:0")
# For each landmark and setting: its button's label, and what it means.
VERSIONS = {
    "effects": {
        "before": ("Before 2021-12", "Before December 2021"),
        "after": ("After it", "After December 2021"),
        "today": ("TF 2.22", "TensorFlow 2.22"),
    },
    "consts": {
        "before": ("Before 2020-03", "Before March 2020"),
        "naive": ("No cache", "Calls opened, no cache"),
        "today": ("Cached", "TensorFlow 2.22"),
    },
    "tokens": {
        "before": ("Before 2018-07", "Before July 2018"),
        "after": ("After it", "After July 2018"),
        "today": ("TF 2.22", "TensorFlow 2.22"),
    },
    "bridge": {
        "before": ("Before 2021-01", "Before January 2021"),
        "after": ("After it", "After January 2021"),
        "today": ("TF 2.22", "TensorFlow 2.22"),
    },
}


def _fact_edit(op: Op, **facts: object) -> list[Edit]:
    return [Edit("with_facts", (op,), facts)]


def _pruning(op: Op) -> list[Control]:
    def edits(on: object) -> list[Edit]:
        return _fact_edit(op, must_execute=bool(on))

    return [Control("must_execute", "MustExecute", "switch", op.facts.must_execute, edits)]


def _effect_words(declared: Sequence[Effect] | None) -> str:
    if declared is None:
        return "unknown"
    return ", ".join(map(str, declared)) or "none"


def _declared_effects(op: Op) -> Control:
    def edits(choice: str) -> list[Edit]:
        return _fact_edit(op, effects={"none": [], "unknown": "unknown"}.get(choice, choice.split(", ")))

    usual = op.program.facts.of(op.type).effects
    effects = [*(op.facts.effects or ()), *(usual or ())]
    targets = [str(effect).partition(" ")[2] for effect in effects if effect.side != "result"]
    targets += [EMBEDDING, *op.program.facts.kinds]
    accesses = [f"{kind} {target}" for target in targets for kind in ("read", "write")]
    now = _effect_words(op.facts.effects)
    choices = list(dict.fromkeys([now, _effect_words(usual), *accesses, "none", "unknown"]))
    return Control("effects", "Effects", "choice", now, edits, choices)


def _effects(op: Op) -> list[Control]:
    controls = []
    instance = op.facts.instance
    signature = registry.signature(op.type)
    if "ordinal" in instance or (signature and "device_ordinal" in signature.attributes):
        controls.append(attribute_control(op, "device_ordinal", -1)._replace(label="Device ordinal"))
    controls.append(_declared_effects(op))
    if any(effect.side is None for effect in op.facts.effects or ()):
        rules = list(dict.fromkeys([*INSTANCE_RULES, instance]))
        controls.append(
            Control("instance", "Instance", "choice", instance, lambda rule: _fact_edit(op, instance=rule), rules)
        )
    return controls


def _const_input(op: Op, name: str) -> Control:
    needed = const_input_names(op.program, op.index)

    def edits(on: object) -> list[Edit]:
        names = [other for other in needed if other != name]
        if on:
            names.append(name)
        if EXPLICIT in queries.attribute_texts(op.program, op.index):
            return [Edit("with_attr", (op.name,), {EXPLICIT: names})]
        return _fact_edit(op, const_inputs=names)

    return Control(f"const:{name}", f"Needs {name}", "switch", name in needed, edits)


def _constants(op: Op) -> list[Control]:
    def edits(on: object) -> list[Edit]:
        return _fact_edit(op, metadata=bool(on))

    names = list(dict.fromkeys(input_names(op.program, op.index)))[:6]
    if not names or len(row(op.program.graph.callees, op.index)):
        return []
    metadata = Control("metadata", "Reads only shapes", "switch", op.facts.metadata, edits)
    return [*(_const_input(op, name) for name in names), metadata]


def _devices(thing: Thing) -> list[Control]:
    def edits(word: str) -> list[Edit]:
        return [Edit("with_device", (thing if isinstance(thing, Value) else thing.name, options[word] or None))]

    of_arguments = argument_devices(thing.program)
    if isinstance(thing, Op):
        now = str(thing.attrs.get("device", ""))
    elif thing.owner.type == FUNCTION:
        now = of_arguments.get(thing.index, "")
    else:
        return []
    known = [*USUAL_DEVICES, *of_arguments.values(), now]
    options = {"none": ""} | {short_name(device): device for device in known if device}
    return [Control("device", "Device", "choice", short_name(now) if now else "none", edits, [*options])]


FOR_OPS: dict[str, Callable[[Op], list[Control]]] = {
    "effects": _effects,
    "prune": _pruning,
    "consts": _constants,
    "devices": _devices,
}


def fact_controls(thing: Thing, results: Sequence[Result]) -> list[Control]:
    names = [result.name for result in results]
    if isinstance(thing, Value):
        return _devices(thing) if "devices" in names else []
    return [control for name in names if name in FOR_OPS for control in FOR_OPS[name](thing)]
