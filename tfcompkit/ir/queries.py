"""Columns that the analyses derive from a program's attributes and facts."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from functools import wraps
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from tfcompkit.ir import syntax
from tfcompkit.ir.arrays import Flags, Ints, Ragged, filled, flattened, grouped, ints, row, take, where
from tfcompkit.ir.errors import InputError, Source
from tfcompkit.ir.facts import OpFacts
from tfcompkit.ir.op_types import FUNCTION, MODULE
from tfcompkit.ir.structure import ARGUMENT_CONTROLS

if TYPE_CHECKING:
    from tfcompkit.ir.graph import Graph
    from tfcompkit.ir.program import Program

S = TypeVar("S", bound="Program | Graph")
T = TypeVar("T")

# Ops that name functions without being calls, and the attributes that do so.
FUNCTION_ATTRIBUTES = {
    "tf.If": ("then_branch", "else_branch"),
    "tf.Case": ("branches",),
    "tf.While": ("body", "cond"),
    "tf.XlaCallModule": ("function_list",),
}
PLAIN_SYMBOL = re.compile(r"@([A-Za-z_]\w*)", re.ASCII)
OTHER_DIALECT = {
    "hlo": "expected a TensorFlow program, but this is HLO. For HLO see verify, ordering, dataflow, prune and run",
    "tf": "expected HLO, but this is TensorFlow's. A tf.function gives HLO by experimental_get_compiler_ir",
}


def per_program(compute: Callable[[Program], T]) -> Callable[[Program], T]:
    """Keep a function's result on the program that it describes."""

    @wraps(compute)
    def cached(program: Program) -> T:
        if compute not in program.cache:
            program.cache[compute] = compute(program)
        return program.cache[compute]

    return cached


def per_structure(compute: Callable[[S], T]) -> Callable[[S], T]:
    """The same for a function that reads no attribute and no fact. A toggle keeps the structure, and so this result.

    The result must hold no `Op` or `Value`, since those belong to one program.
    """

    @wraps(compute)
    def cached(holder: S) -> T:
        cache = holder.structure.cache
        if compute not in cache:
            cache[compute] = compute(holder)
        return cache[compute]

    return cached


def checked(program: Program, dialect: str | None = "tf") -> Program:
    """Refuse what is often given in a program's place, and a program of the other dialect."""
    if not hasattr(program, "cache"):
        if hasattr(type(program), "build") and not callable(program):  # a Keras model has a build too
            remedy = "call its build()"
        elif hasattr(type(program), "program") or "program" in getattr(program, "__dict__", ()):
            remedy = "take its .program"
        else:
            remedy = "tfcompkit.load gives one for a file, a text or a function of TensorFlow's"
        raise InputError(f"expected a Program, but this is a {type(program).__name__}: {remedy}")
    if dialect not in (None, program.dialect):
        raise InputError(OTHER_DIALECT[program.dialect], program.file)
    return program


def resolved_text(program: Program, op: int, key: str) -> str:
    """Text in which to search an attribute cheaply: its own, and if it uses any alias, that of all."""
    lineage = program.structure.lineage
    text = lineage.attributes[program.attribute_sets[op]].texts.get(key, "")
    return text + "".join(lineage.aliases.values()) if lineage.aliases and re.search(r"#\w+(?![\w.])", text) else text


def attribute_texts(program: Program, op: int) -> dict[str, str]:
    return dict(program.structure.lineage.attributes[program.attribute_sets[op]].texts)


def attribute(program: Program, op: int, key: str, default: Any = None) -> Any:
    lineage = program.structure.lineage
    text = lineage.attributes[program.attribute_sets[op]].texts.get(key)
    return default if text is None else lineage.decode(text)


def attribute_numbers(program: Program, ops: Ints, key: str) -> tuple[Ints, list[str]]:
    """One attribute of many ops, as places in a list of its distinct texts; -1 where an op lacks it."""
    lineage = program.structure.lineage
    index = lineage.indexed()[key]
    return index.column(len(lineage.attributes)).take(program.attribute_sets.take(ops)), index.texts


def has_attribute(program: Program, key: str) -> Flags:
    lineage = program.structure.lineage
    if not (index := lineage.indexed()[key]).texts:
        return np.zeros(len(program.attribute_sets), bool)
    return take(index.column(len(lineage.attributes)) >= 0, program.attribute_sets)


def awaited_arguments(program: Program, op: int) -> list[int]:
    """The places of those arguments of its function from which an op has a control edge."""
    places = attribute(program, op, ARGUMENT_CONTROLS)
    if not isinstance(places, list):
        return []
    structure = program.structure
    count = len(row(structure.arguments, structure.body(structure.function[op])))
    return sorted({place for place in places if type(place) is int and 0 <= place < count})


def attribute_column(program: Program, ops: Ints, key: str, default: Any = None) -> list[Any]:
    """One attribute of many ops, decoding each distinct text once."""
    numbers, texts = attribute_numbers(program, ops, key)
    lineage = program.structure.lineage
    values = {n: default if n < 0 else lineage.decode(texts[n]) for n in np.unique(numbers).tolist()}
    return [*map(values.__getitem__, numbers.tolist())]


def attribute_is(program: Program, key: str, value: bool) -> Flags:
    lineage = program.structure.lineage
    index = lineage.indexed()[key]
    fits = np.array([*(lineage.decode(text) is value for text in index.texts), False])
    return _spread(fits.take(index.column(len(lineage.attributes))), program.attribute_sets)


def _spread(flags: Flags, numbers: Ints) -> Flags:
    return take(flags, numbers) if flags.any() else np.zeros(len(numbers), bool)


@per_program
def facts_column(program: Program) -> tuple[list[OpFacts], Ints]:
    """The distinct facts in a program, and for each op the number of its own."""
    structure = program.structure
    facts = program.facts
    distinct = [facts.of(op_type) for op_type in structure.lineage.op_types]
    numbers = structure.ops.type.copy() if facts.by_op else structure.ops.type
    for op_id in facts.by_op:
        if (op := int(structure.row_of_id[op_id])) >= 0:
            numbers[op] = len(distinct)
            distinct.append(facts.of(structure.type_of(op), op_id))
    return distinct, numbers


def facts_mask(program: Program, test: Callable[[OpFacts], object]) -> Flags:
    distinct, numbers = facts_column(program)
    return _spread(np.array([bool(test(facts)) for facts in distinct]), numbers)


def module_of(program: Program, op: int) -> int:
    structure = program.structure
    while structure.type_of(op) != MODULE:
        op = int(structure.function[structure.parent[op]])
    return op


@per_program
def symbols(program: Program) -> dict[tuple[int, str], int]:
    """The row of each symbol, by its module's row and its name."""
    structure = program.structure
    members = np.sort(flattened(structure.children, where(structure.is_a(MODULE)))[0])
    names = attribute_column(program, members, "sym_name")
    found = zip(structure.parent[members].tolist(), names, members.tolist())
    return {(module, name): op for module, name, op in found if isinstance(name, str)}


def function_references(program: Program, op: int) -> list[str]:
    """The symbols by which an op names its functions; "" where one is missing or is no symbol."""
    op_type = program.structure.type_of(op)
    callee = program.facts.of(op_type).callee
    references = []
    for key in (callee,) if callee else FUNCTION_ATTRIBUTES.get(op_type, ()):
        value = attribute(program, op, key, [] if key == "function_list" else None)
        references += value if isinstance(value, list) else [value]
    return [str(found) if isinstance(found, syntax.Raw) and found[0] == "@" else "" for found in references]


def callees_by_symbol(program: Program) -> Ragged:
    structure = program.structure
    ops = where(facts_mask(program, lambda facts: facts.callee) | structure.is_a(*FUNCTION_ATTRIBUTES))
    if not len(ops):
        zeros = filled(len(structure), 0)
        return Ragged(zeros, zeros, ints([]))
    plain = _plain_callees(program, ops)
    callers = ops[plain >= 0].tolist()
    callees = plain[plain >= 0].tolist()
    is_function = structure.is_a(FUNCTION)
    table = symbols(program) if len(callers) < len(ops) else {}
    for op in ops[plain < 0].tolist():
        for reference in function_references(program, op):
            found = module_of(program, op)
            for name in syntax.symbol_path(reference):
                found = table.get((found, name), -1)
            callers.append(op)
            callees.append(found if found >= 0 and is_function[found] else -1)
    return grouped(ints(callers), len(structure), ints(callees))


def _plain_callees(program: Program, ops: Ints) -> Ints:
    """Most programs are one module, whose calls say `@name`. Those are found by their text alone; any other gets -1."""
    structure = program.structure
    callees = filled(len(ops))
    if np.count_nonzero(structure.is_a(MODULE)) > 1:
        return callees
    members = row(structure.children, len(structure) - 1)
    functions = members[structure.is_a(FUNCTION)[members]]
    numbers, names = attribute_numbers(program, functions, "sym_name")
    by_name = {names[number]: function for number, function in zip(numbers.tolist(), functions.tolist()) if number >= 0}
    distinct, facts = facts_column(program)
    for key in {one.callee for one in distinct if one.callee}:
        places = where(np.array([one.callee == key for one in distinct])[facts[ops]])
        numbers, texts = attribute_numbers(program, ops[places], key)
        matches = [PLAIN_SYMBOL.fullmatch(text) for text in texts] if len(places) else []
        named = [by_name.get(f'"{match[1]}"', -1) if match else -1 for match in matches]
        callees[places] = ints([*named, -1])[numbers]
    return callees


def argument_attributes(program: Program, function: int, key: str = "arg_attrs") -> list[dict[str, Any]]:
    """A training step has thousands of arguments, so the list is decoded once, and outlasts a toggle."""
    cache = program.structure.cache
    entry = key, program.attribute_sets[function]
    if entry not in cache:
        listed = attribute(program, function, key)
        found = listed if isinstance(listed, list) else []
        cache[entry] = [notes if isinstance(notes, dict) else {} for notes in found]
    return cache[entry]


def given_names(program: Program, function: int) -> dict[int, str]:
    """By place: the names that the user gave to arguments, where no other has the same."""
    cache = program.structure.cache
    entry = given_names, program.attribute_sets[function]
    if entry not in cache:
        names = [str(notes.get("tf._user_specified_name") or "") for notes in argument_attributes(program, function)]
        counts = Counter([*names, "", "resource"])  # which is what TensorFlow calls every capture
        cache[entry] = {place: name for place, name in enumerate(names) if counts[name] == 1}
    return cache[entry]


def signature(program: Program, function: int) -> tuple[list[str], list[str]]:
    """A function's argument types and result types."""
    lineage = program.structure.lineage
    text = attribute_texts(program, function)["function_type"]
    return syntax.Cursor(Source("function_type", text), lineage.aliases).signature()
