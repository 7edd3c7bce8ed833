"""The names of values and the scopes that they are defined in, in arrays that a kernel can use too."""

from array import array
from collections.abc import Iterator

from tfcompkit.formats.scanner.patterns import Lines

NOWHERE = 0  # a scope that is never open


class Words(dict[str, int]):
    """The number of each name, or -1. Only the holes that the grammar comes to are made into strings."""

    def __init__(self, lines: Lines) -> None:
        self.lines = lines
        self._next = 0  # the first hole that has been neither read nor skipped
        self._has_all = False
        self._columns = lines.word.data, lines.lo.data, lines.hi.data

    def __missing__(self, name: str) -> int:
        """It is nearly always just ahead, on the line that the grammar is reading."""
        while name not in self and self._next < len(self.lines.word):
            self.read_to(self._next + 8)
        if name not in self:
            self.read_all()
        return self.get(name, -1)

    def read_to(self, end: int) -> None:
        word, lo, hi = self._columns
        for hole in range(self._next, min(end, len(word))):
            if word[hole] >= 0:
                self[self.lines.text[lo[hole] : hi[hole]]] = word[hole]
        self._next = max(self._next, end)

    def skip_to(self, end: int) -> None:
        """Pass over the holes of lines that the scanner has taken."""
        self._next = max(self._next, end)

    def read_all(self) -> None:
        if not self._has_all:
            self._has_all = True
            lines = self.lines
            holes = lines.name_holes
            self.update(zip(lines.sliced(lines.lo[holes], lines.hi[holes]), lines.word[holes].tolist()))


class Names:
    """Per name: the first `value` that it stands for, their `count`, and the `scope` that defined it last.

    Scopes are numbered as they open. A name is visible if its scope is open, and is not below the `floor`, which is the
    innermost scope that is isolated from those around it.
    """

    def __init__(self, lines: Lines) -> None:
        self.words = Words(lines)
        self.value = array("i", [0]) * lines.word_count
        self.count = array("i", [0]) * lines.word_count
        self.scope = array("i", [NOWHERE]) * lines.word_count
        self.is_open = array("i", [False, True])
        self.current = 1
        self.floor = 1
        self._outer: list[tuple[int, int, int]] = []
        self._shadowed: list[tuple[int, int, int, int]] = []

    def enter(self, isolated: bool) -> None:
        self._outer.append((self.current, self.floor, len(self._shadowed)))
        self.current = len(self.is_open)
        self.is_open.append(True)
        if isolated:
            self.floor = self.current

    def leave(self) -> None:
        self.is_open[self.current] = False
        self.current, self.floor, shadowed = self._outer.pop()
        while len(self._shadowed) > shadowed:
            word, self.value[word], self.count[word], self.scope[word] = self._shadowed.pop()

    def get(self, name: str, index: int = 0) -> int:
        """One of the values that a name stands for, or -1."""
        word = self.words[name]
        if word < 0 or self.scope[word] < self.floor or not self.is_open[self.scope[word]]:
            return -1
        return self.value[word] + index if index < self.count[word] else -1

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and self.get(name) >= 0

    def __iter__(self) -> Iterator[str]:
        """The visible names, in the order of their definitions."""
        self.words.read_all()
        return iter(sorted(filter(self.__contains__, self.words), key=self.get))

    def define(self, name: str, value: int, size: int = 1) -> bool:
        """Let a name stand for so many values, and say whether it was free."""
        word = self.words[name]
        if word < 0:
            word = self.words[name] = len(self.scope)
            for column in (self.value, self.count, self.scope):
                column.append(NOWHERE)
        elif self.is_open[self.scope[word]]:
            if self.scope[word] >= self.floor:
                return False
            self._shadowed.append((word, self.value[word], self.count[word], self.scope[word]))
        self.value[word] = value
        self.count[word] = size
        self.scope[word] = self.current
        return True
