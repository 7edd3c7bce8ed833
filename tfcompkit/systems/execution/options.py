"""The options of a run. `run` describes them."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any

from tfcompkit.explain.why import counted, listed
from tfcompkit.ir.errors import InputError, did_you_mean, one_of

ONLY_FOR_HLO = ("devices", "replicas", "partitions", "capacity", "host")
ONLY_FOR_TF = ("fetches", "variables")
LEAST = {"capacity": 0, "devices": 1, "replicas": 1, "partitions": 1, "max_steps": 1, "max_bytes": 1}


@dataclass(frozen=True)
class Options:
    inputs: Any = None
    compute: str | None = None
    ops: Mapping[str, Callable[..., Any]] = field(default_factory=dict)
    max_steps: int = 1_000_000
    max_bytes: int = 2**31
    devices: int | None = None
    replicas: int | None = None
    partitions: int | None = None
    capacity: int = 0
    host: Mapping[Any, Any] = field(default_factory=dict)
    fetches: Any = None
    variables: Any = None


def checked_options(dialect: str, given: Mapping[str, Any]) -> Options:
    """None stands for an option's default."""
    unfit, whose = (ONLY_FOR_TF, "TensorFlow programs") if dialect == "hlo" else (ONLY_FOR_HLO, "HLO")
    for name in given:
        one_of(name, [option.name for option in fields(Options)], "an option of a run")
    given = {name: value for name, value in given.items() if value is not None}
    for name, value in given.items():
        if name in unfit and value not in (0, {}):
            raise InputError(f"{name} is an option for {whose} only")
        if name in LEAST and (type(value) is not int or value < LEAST[name]):
            raise InputError(f"{name} is {value!r}: expected a whole number from {LEAST[name]}")
        if name in ("host", "ops") and not isinstance(value, Mapping):
            raise InputError(f"{name} is a {type(value).__name__}: expected a dict")
    one_of(given.get("compute"), (None, "all", "control"), "a choice of what to compute")
    return Options(**given)


def check_names(given: Iterable[Any], known: Collection[str], what: str) -> None:
    for name in given:
        if name not in known:
            expected = listed(known) or "none"
            raise InputError(f"there is no {what} {name!r}: expected {expected}.{did_you_mean(str(name), known)}")


def by_name(inputs: Any, names: Sequence[str]) -> dict[str, Any]:
    """Inputs that were given as a list."""
    if not isinstance(inputs, list | tuple) or len(inputs) != len(names):
        expected = f"a list of {counted(len(names), 'input')} ({listed(names)})"
        raise InputError(f"expected {expected}, or a dict of them by name")
    return dict(zip(names, inputs))
