"""`rng-bit-generator`: the ThreeFry and Philox ciphers of Salmon et al. (2011), applied to a counter as XLA does."""

import math
from collections.abc import Sequence

import numpy as np

from tfcompkit.ir.hlo.inference import Site, require
from tfcompkit.ir.tensors import Array
from tfcompkit.systems.execution.ops.hlo.arrays import Call, Function
from tfcompkit.systems.execution.ops.hlo.literals import dtype
from tfcompkit.systems.execution.values import Unknown

ROTATIONS = (13, 15, 26, 6), (17, 29, 16, 24)
PARITY = 0x1BD11BDA
MULTIPLIERS = 0xD2511F53, 0xCD9E8D57
KEY_STEPS = np.array([0x9E3779B9, 0xBB67AE85], np.uint32)


def _halves(words: Array) -> list[Array]:
    """The low and the high 32 bits."""
    return [words.astype(np.uint32), (words >> 32).astype(np.uint32)]


def _threefry(key: Array, counters: Array) -> list[Array]:
    keys = _halves(key)
    keys.append(keys[0] ^ keys[1] ^ PARITY)
    low, high = (half + part for half, part in zip(_halves(counters), keys))
    for turn in range(1, 6):
        for rotation in ROTATIONS[(turn - 1) % 2]:
            low = low + high
            high = low ^ (high << rotation | high >> 32 - rotation)
        low = low + keys[turn % 3]
        high = high + keys[(turn + 1) % 3] + turn
    return [low, high]


def _philox(key: Array, low: Array, high: Array) -> list[Array]:
    keys = np.stack(_halves(key))
    words = [*_halves(low), *_halves(high)]
    for _ in range(10):
        first, second = (_halves(word.astype(np.uint64) * factor) for word, factor in zip(words[::2], MULTIPLIERS))
        words = [second[1] ^ words[1] ^ keys[0], second[0], first[1] ^ words[3] ^ keys[1], first[0]]
        keys = keys + KEY_STEPS
    return words


def _by_threefry(state: Array, sizes: Sequence[int], is_wide: bool) -> tuple[Array, Array]:
    """A counter gives two words. They become neighbours along the first even dimension, or else the longest."""
    sizes = list(sizes) or [1]
    axis = next((axis for axis, size in enumerate(sizes) if size % 2 == 0), int(np.argmax(sizes)))
    halved = sizes if is_wide else [(size + 1) // 2 if k == axis else size for k, size in enumerate(sizes)]
    count = math.prod(halved)
    words = _threefry(state[0], state[1] + np.arange(count, dtype=np.uint64).reshape(halved))
    after = state.copy()
    after[1] += count
    if is_wide:
        return after, np.stack(words, -1).view(np.uint64)
    paired = np.stack(words, axis + 1).reshape(*sizes[:axis], 2 * halved[axis], *sizes[axis + 1 :])
    return after, paired.take(range(sizes[axis]), axis)


def _by_philox(state: Array, sizes: Sequence[int], is_wide: bool) -> tuple[Array, Array]:
    """A counter of 128 bits gives four words. In a state of two numbers, the key is also the counter's high half."""
    count = math.prod(sizes)
    low = state[1] + np.arange(math.ceil(count / (2 if is_wide else 4)) + 1, dtype=np.uint64)
    high = state[2 % len(state)] + (low < state[1])
    words = np.stack(_philox(state[0], low, high), -1).ravel()
    after = np.array([state[0], low[-1], high[-1]])[: len(state)]
    return after, (words.view(np.uint64) if is_wide else words)[:count]


def rng_bit_generator(site: Site, _: Call) -> Function:
    """The default algorithm is the backend's choice. This is the CPU's."""
    require(len(site.written.elements) == 2, f"its shape is {site.written}: expected a state and the bits")
    bits = site.written.parts[1]
    kind = dtype(bits)
    if kind.kind not in "iu" or site.operands[0].element != "u64":
        raise Unknown("which tfcompkit implements only for integers and a state of u64")
    generate = _by_threefry if site.texts.get("algorithm") == "rng_three_fry" else _by_philox

    def generator(state: Array) -> tuple[Array, Array]:
        after, words = generate(state, bits.dimensions, kind.itemsize == 8)
        return after, words.astype(kind).reshape(bits.dimensions)

    return generator
