"""How each analysis shows itself. Pictures, comparisons and the workbench know analyses only through this table."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from tfcompkit.ir import queries, registry
from tfcompkit.ir.errors import one_of
from tfcompkit.ir.facts import EMBEDDING, INSTANCE_RULES, Effect
from tfcompkit.ir.hlo import instructions as hlo
from tfcompkit.ir.kernel import row
from tfcompkit.ir.program import Program
from tfcompkit.ir.views import Op
from tfcompkit.systems.constants import nodes as const_graph
from tfcompkit.systems.constants.result import Consts
from tfcompkit.systems.effects.result import Effects
from tfcompkit.systems.execution.races.result import Races
from tfcompkit.systems.jit.result import Diagnosis
from tfcompkit.systems.pruning.result import Pruning
from tfcompkit.view.device_lens import DEVICES
from tfcompkit.view.editing import Control, Edit, attribute_control, fact_edit
from tfcompkit.view.hlo.lenses import HLO_LENSES
from tfcompkit.view.lens import CONTROLS, Lens, lens_of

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


def _effect_controls(op: Op) -> list[Control]:
    def text(declared: Sequence[Effect] | None) -> str:
        return "unknown" if declared is None else ", ".join(map(str, declared)) or "none"

    def set_effects(choice: str) -> Any:
        return fact_edit(op, effects=[] if choice == "none" else choice if choice == "unknown" else choice.split(", "))

    usual = op.program.facts.of(op.type).effects
    targets = [
        str(effect).partition(" ")[2]
        for effect in (*(op.facts.effects or ()), *(usual or ()))
        if effect.side != "result"
    ]
    targets += [EMBEDDING, *op.program.facts.kinds]
    choices = [
        text(op.facts.effects),
        text(usual),
        *(f"{kind} {t}" for t in targets for kind in ("read", "write")),
        "none",
        "unknown",
    ]
    controls = [Control("effects", "Effects", "choice", choices[0], set_effects, list(dict.fromkeys(choices)))]
    if any(effect.side is None for effect in op.facts.effects or ()):
        rules = list(dict.fromkeys([*INSTANCE_RULES, op.facts.instance]))
        controls.append(
            Control(
                "instance", "Instance", "choice", op.facts.instance, lambda rule: fact_edit(op, instance=rule), rules
            )
        )
    found = registry.signature(op.type)
    if "ordinal" in op.facts.instance or (found and "device_ordinal" in found.attributes):
        controls.insert(0, attribute_control(op, "device_ordinal", -1)._replace(label="Device ordinal"))
    return controls


CONTROLS["effects"] = _effect_controls
EFFECTS = lens_of(Effects)


def _const_controls(op: Op) -> list[Control]:
    needed = const_graph.const_input_names(op.program, op.index)

    def switch(name: str) -> Control:
        def edits(on: object) -> list[Edit]:
            names = [other for other in needed if other != name] + [name] * bool(on)
            explicit = const_graph.EXPLICIT in queries.attribute_texts(op.program, op.index)
            return (
                [Edit("with_attr", (op.name,), {const_graph.EXPLICIT: names})]
                if explicit
                else fact_edit(op, const_inputs=names)
            )

        return Control(f"const:{name}", f"Needs {name}", "switch", name in needed, edits)

    if len(row(op.program.graph.callees, op.index)):
        return []
    names = list(dict.fromkeys(const_graph.input_names(op.program, op.index)))[:6]
    metadata = Control(
        "metadata", "Reads only shapes", "switch", op.facts.metadata, lambda on: fact_edit(op, metadata=bool(on))
    )
    return [*map(switch, names), *[metadata] * bool(names)]


CONSTS = replace(lens_of(Consts), controls=_const_controls)


LENSES: dict[str, Lens[Any]] = {
    lens.name: lens for lens in (EFFECTS, lens_of(Pruning), CONSTS, lens_of(Diagnosis), lens_of(Races), DEVICES)
}


def lenses_for(program: Program) -> dict[str, Lens[Any]]:
    return HLO_LENSES if program.dialect == "hlo" else LENSES


def _usual(program: Program) -> list[str]:
    if program.dialect != "hlo":
        return ["effects", "prune"]
    return ["verify", "ordering", "dataflow", *["domains"] * bool(hlo.shardings(program)[0].any())]


Show = Iterable[str | type] | str | type | None


def chosen(show: Show, program: Program) -> list[Lens[Any]]:
    names = (
        _usual(program)
        if show is None
        else list(show)
        if isinstance(show, Iterable) and not isinstance(show, str)
        else [show]
    )
    known = lenses_for(program)
    for name in names:
        if not isinstance(name, type):
            one_of(name, known, "an analysis of HLO" if program.dialect == "hlo" else "an analysis")
    return [lens_of(name) if isinstance(name, type) else known[name] for name in dict.fromkeys(names)]
