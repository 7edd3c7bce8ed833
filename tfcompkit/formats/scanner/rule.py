"""The kernel that takes repeated lines. It finds no faults: it stops at a line that it cannot vouch for."""

from __future__ import annotations

from array import array
from typing import NamedTuple

from tfcompkit.formats.scanner.names import NOWHERE
from tfcompkit.ir.kernel import filling_kernel

ANY_TYPE = -1
MODELS_TRIED = 8  # for one line, the latest first
ROOM = 4096  # for the operands, and for the results, of one call
SLOT = 4  # the cells of a Slot
HOLE, TYPE, RESULT, SIZE = range(SLOT)


class Tables(NamedTuple):
    """What the kernel works on. Outside numba these kinds of array are quicker to index than numpy's."""

    pattern: memoryview  # per line
    first_hole: memoryview
    word: memoryview  # per hole
    result: memoryview
    latest: memoryview  # per pattern: its latest model, or -1
    earlier: array[int]  # per model: the one before it with its pattern
    bounds: array[int]  # per model, where in `slots` its operands start, and where its results do
    slots: array[int]  # with each name given as its hole
    value: array[int]  # these four are the Names'
    size: array[int]
    scope: array[int]
    is_open: array[int]
    value_type: array[int]  # the draft's
    model: memoryview  # per line: the one that it repeats, or -1
    new_uses: array[int]
    new_types: array[int]


@filling_kernel
def repeat_lines(t: Tables, line: int, current: int, floor: int) -> tuple[int, int, int]:
    """Take lines for as long as each fits a model. Return the next line, and the numbers of uses and values."""
    uses = 0
    values = 0
    while True:
        model = t.latest[t.pattern[line]]
        tried = 0
        while model >= 0 and not _finds_operands(t, line, model, floor, uses):
            tried += 1
            model = t.earlier[model] if tried < MODELS_TRIED else -1
        if model < 0 or not _defines_results(t, line, model, current, values):
            return line, uses, values
        t.model[line] = model
        uses += (t.bounds[2 * model + 1] - t.bounds[2 * model]) // SLOT
        values += (t.bounds[2 * model + 2] - t.bounds[2 * model + 1]) // SLOT
        line += 1


def _finds_operands(t: Tables, line: int, model: int, floor: int, use: int) -> bool:
    """Whether each name is visible, and its value has the type that it had in the model."""
    known = len(t.value_type)
    for slot in range(t.bounds[2 * model], t.bounds[2 * model + 1], SLOT):
        hole = t.first_hole[line] + t.slots[slot + HOLE]
        word = t.word[hole]
        result = t.result[hole]
        expected = t.slots[slot + TYPE]
        if use == ROOM or t.scope[word] < floor or not t.is_open[t.scope[word]] or result >= t.size[word]:
            return False
        value = t.value[word] + result
        if expected != ANY_TYPE and expected != (t.value_type[value] if value < known else t.new_types[value - known]):
            return False
        t.new_uses[use] = value
        use += 1
    return True


def _defines_results(t: Tables, line: int, model: int, current: int, made: int) -> bool:
    """Define all the names, or if one is taken, none."""
    first = t.bounds[2 * model + 1]
    end = t.bounds[2 * model + 2]
    if made + (end - first) // SLOT > ROOM:
        return False
    for slot in range(first, end, SLOT):
        if t.slots[slot + SIZE]:
            word = t.word[t.first_hole[line] + t.slots[slot + HOLE]]
            if t.is_open[t.scope[word]]:
                for done in range(first, slot, SLOT):
                    t.scope[t.word[t.first_hole[line] + t.slots[done + HOLE]]] = NOWHERE
                return False
            t.value[word] = len(t.value_type) + made
            t.size[word] = t.slots[slot + SIZE]
            t.scope[word] = current
        t.new_types[made] = t.slots[slot + TYPE]
        made += 1
    return True
