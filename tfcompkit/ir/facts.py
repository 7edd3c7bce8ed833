"""What ops declare about themselves: TensorFlow's table, and the overlays that a program lays over it."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from tfcompkit.ir.errors import InputError, did_you_mean, one_of

EFFECT = re.compile(r"(read|write|alloc|free) (\w+)(?: (operand|result) (\d{1,6})( if resource)?)?", re.ASCII)
INSTANCE_RULES = ("shared", "device_ordinal", "ordinal", "rendezvous", "key", "device", "collective", "fresh", "none")
LANDMARKS = {
    "effects": ("before", "after", "today"),
    "consts": ("before", "naive", "cached", "today"),
    "tokens": ("before", "after", "today"),
    "bridge": ("before", "after", "today"),
}
EMBEDDING = "TPUEmbedding"


class Effect(NamedTuple):
    """One declared effect. With a `side` it is on the values of that operand or result group."""

    kind: str
    resource: str
    side: str | None = None
    group: int = 0
    resources_only: bool = False

    @classmethod
    def parse(cls, text: object) -> "Effect":
        found = EFFECT.fullmatch(" ".join(str(text).split()))
        if not found:
            raise InputError(
                f"{text!r} is not an effect: expected read, write, alloc or free and a resource kind, "
                "as in 'read TPUEmbedding' or 'write Variable operand 0'"
            )
        return cls(found[1], found[2], found[3], int(found[4] or 0), bool(found[5]))

    def __repr__(self) -> str:
        return repr(str(self))

    def __str__(self) -> str:
        target = f" {self.side} {self.group}" if self.side else ""
        condition = " if resource" if self.resources_only else ""
        return f"{self.kind} {self.resource}{target}{condition}"


@dataclass(frozen=True)
class OpFacts:
    """What one op declares. `effects` is None if it says nothing, which makes it a barrier."""

    effects: tuple[Effect, ...] | None = None
    must_execute: bool = False
    instance: str = "shared"
    const_inputs: tuple[str, ...] = field(default=(), repr=False)  # the inputs that XLA needs at compile time
    metadata: bool = field(default=False, repr=False)  # it looks only at its input's shape
    stateful: bool = field(default=False, repr=False)  # as the op registry says
    handle: str | None = field(default=None, repr=False)  # its resource results are "fresh" or "named"
    callee: str | None = field(default=None, repr=False)  # the attribute that names the function it calls
    terminator: bool = field(default=False, repr=False)
    special: str | None = field(default=None, repr=False)  # an attribute modifies its effects
    modelled: bool = field(default=False, repr=False)  # the MLIR dialect defines it, so its shape is checked
    operands: str | None = field(default=None, repr=False)  # per group: "." for one value, "*" for any number
    results: str | None = field(default=None, repr=False)
    operand_segments: bool = field(default=False, repr=False)  # an attribute gives the sizes of the groups


class ResourceKind(NamedTuple):
    lone: bool = False  # ordered against itself only, not even against an op of unknown effect
    analysed_as_read: bool = False  # whatever an op declares on it, ordering sees a read


# Ops outside TensorFlow's dialects that its dumps hold.
FOREIGN = {
    "builtin.module": OpFacts(modelled=True),
    "builtin.unrealized_conversion_cast": OpFacts((), modelled=True),
    "func.constant": OpFacts((), modelled=True),
    "func.call_indirect": OpFacts(modelled=True),
    **{f"cf.{name}": OpFacts((), terminator=True, modelled=True) for name in ("br", "cond_br", "switch")},
}
# The embedding ops of December 2021 that have since been renamed, and their names today.
RETIRED = {
    "tf._RecvTPUEmbeddingActivations": "tf.XlaRecvTPUEmbeddingActivations",
    "tf._SendTPUEmbeddingGradients": "tf.XlaSendTPUEmbeddingGradients",
}


@cache
def op_table() -> dict[str, list[Any]]:
    """Rows of [effects, traits, inputs, outputs, attributes]; tests/reference/make_op_table.py makes the file."""
    return json.loads(Path(__file__).with_name("op_table.json").read_bytes())


def is_built_in(op_type: str) -> bool:
    return op_type in op_table() or op_type in FOREIGN or op_type in RETIRED or op_type.startswith("arith.")


@cache
def facts_today(op_type: str) -> OpFacts:
    if op_type not in op_table():
        return OpFacts((), modelled=True) if op_type.startswith("arith.") else FOREIGN.get(op_type, OpFacts())
    effects, words = op_table()[op_type][:2]
    traits: dict[str, Any] = {
        key: value if mark else True for key, mark, value in (w.partition("=") for w in words.split())
    }
    traits["const_inputs"] = tuple(filter(None, traits.get("const_inputs", "").split(",")))
    return OpFacts(None if effects is None else tuple(map(Effect.parse, effects)), **traits)


@cache
def facts_in_2021(op_type: str, when: str) -> OpFacts:
    """An op's facts just "before" or just "after" the December 2021 change to embedding effects."""
    facts = facts_today(RETIRED.get(op_type, op_type))
    if facts.effects is None:
        return facts
    effects = [e._replace(resource="SendRecv") if e.resource in ("Send", "Recv") else e for e in facts.effects]
    effects = list(dict.fromkeys(effects))
    embedding = any(effect.resource == EMBEDDING for effect in effects)
    introduced_by_the_change = when == "after" and (embedding or op_type == "tf._InternalTestMustExecuteTrait_")
    if facts.must_execute and not effects and not introduced_by_the_change:
        return replace(facts, effects=None, must_execute=False)
    if when == "after":
        instance = "ordinal" if facts.instance == "device_ordinal" else "shared"
        return replace(facts, effects=tuple(effects), instance=instance)
    if embedding or any(effect.resource == "TPUExecute" for effect in effects):
        effects = [Effect("write", EMBEDDING), *(effect for effect in effects if effect.resource != EMBEDDING)]
    return replace(facts, effects=tuple(effects), instance="shared", must_execute=False)


@cache
def built_in_kinds() -> dict[str, ResourceKind]:
    names = {text.split()[1] for effects, *_ in op_table().values() for text in effects or ()} | {"SendRecv"}
    return {name: ResourceKind(lone=name in ("Send", "Recv")) for name in sorted(names)}


@dataclass(frozen=True)
class Facts:
    """The layers over TensorFlow's table, lowest first: a landmark, changes to op types, changes to single ops."""

    landmarks: Mapping[str, str] = field(default_factory=dict)
    by_type: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    by_op: Mapping[int, Mapping[str, Any]] = field(default_factory=dict)
    kinds: Mapping[str, ResourceKind] = field(default_factory=dict)
    as_tensorflow: bool = False  # side-effect analysis is to overlook what TensorFlow's does

    def when(self, landmark: str) -> str:
        return self.landmarks.get(landmark, "today")

    def of(self, op_type: str, op_id: int = -1) -> OpFacts:
        when = self.when("effects")
        facts = facts_today(op_type) if when == "today" else facts_in_2021(op_type, when)
        changes = {**self.by_type.get(op_type, {}), **self.by_op.get(op_id, {})}
        return replace(facts, **changes) if changes else facts

    def kind(self, name: str) -> ResourceKind:
        false_write = name == EMBEDDING and self.when("effects") == "before"
        return self.kinds.get(name) or built_in_kinds()[name]._replace(analysed_as_read=false_write)

    def kind_names(self) -> list[str]:
        return sorted({*built_in_kinds(), *self.kinds})

    def with_landmark(self, landmark: str, when: str) -> "Facts":
        one_of(landmark, LANDMARKS, "a landmark")
        one_of(when, LANDMARKS[landmark], f"a setting of the {landmark} landmark")
        others = {name: setting for name, setting in self.landmarks.items() if name != landmark}
        return replace(self, landmarks=others if when in ("today", "cached") else {**others, landmark: when})

    def with_kind(self, name: str, lone: bool) -> "Facts":
        if not re.fullmatch(r"\w+", name, re.ASCII) or name == "MustExecute":
            raise InputError(f"{name!r} cannot name a resource kind: expected one word, other than MustExecute")
        return replace(self, kinds={**self.kinds, name: ResourceKind(bool(lone))})

    def with_changes(self, target: str | int, changes: Mapping[str, Any]) -> "Facts":
        """Overlay facts on an op type, or on the op with this id."""
        checked = {name: self._checked(name, value) for name, value in changes.items()}
        if "effects" in checked:
            checked["special"] = None  # the user's effects hold whatever the op's attributes say
        if isinstance(target, str):
            return replace(self, by_type={**self.by_type, target: {**self.by_type.get(target, {}), **checked}})
        return replace(self, by_op={**self.by_op, target: {**self.by_op.get(target, {}), **checked}})

    def _checked(self, name: str, value: Any) -> Any:
        one_of(name, ("effects", "must_execute", "instance", "handle", "const_inputs", "metadata"), "a fact")
        if name == "effects":
            if value is None or value == "unknown":
                return None
            effects = tuple(map(Effect.parse, value if isinstance(value, list | tuple) else [value]))
            for effect in effects:
                if effect.resource not in self.kind_names():
                    hint = did_you_mean(effect.resource, self.kind_names())
                    raise InputError(
                        f"{effect.resource} is not a known resource kind.{hint} "
                        f"To add it, call with_resource_kind({effect.resource!r}) first."
                    )
            return effects
        if name == "const_inputs":
            return tuple(map(str, value if isinstance(value, list | tuple | set) else [value]))
        if name in ("must_execute", "metadata"):
            one_of(value, (True, False), f"a value of {name}")
        elif name == "handle":
            one_of(value, ("fresh", "named", None), "a handle rule")
        elif not re.fullmatch(r"attribute:.+", str(value)):
            one_of(value, (*INSTANCE_RULES, "attribute:NAME"), "an instance rule")
        return value
