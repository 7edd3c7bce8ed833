"""Finding the programs in a text that holds more: a log, a bug report, the output of print-after-all.

One rule serves every format. All that is inside a program's brackets is the program's. Outside them, a line that looks
like code is the program's too, and any other is chatter. So damage is never left out: the reader comes to it.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise

from tfcompkit.formats.lines import AN_OP, CODE, LOG_PREFIX, START, STATEMENT, Lines

COMMENTS = re.compile(r"(?:\s++|//.*+|#(?![\w$-]++\s*+=).*+)*+")
FENCE = re.compile(r"\s*+(?:```|~~~)[^`]*+$")
SEPARATOR = re.compile(r"\s*+(?:// -----\s*+$|(?:// -----// |(?:// )?\*\*\* )IR Dump (.*?) (?://----- //|\*\*\*))")
# A separator, or a line that is not indented and is not one of the usual ones.
UNUSUAL_LINE = re.compile(r"\n(?: *+// -----|// \*\*\* IR|(?!node \{|#loc|ENTRY |//|# |\}\r?\n|%|[\w.-]++ \{\r?\n)\S)")
# Strings and comments, whose brackets do not count, and then brackets that open and that close.
BRACKET = re.compile(
    r"""(?:"(?:[^"\\]++|\\.)*+"?|'(?:[^'\\]++|\\.)*+'|//.*+|/\*.*?\*/|(?<!\S)#(?:\s.*+|$))"""
    r"|([{(\[]|(?<=[\w :])<\s*+$)|([})\]]|^\s*+>)"
)
NAME = re.compile(r'(?:HloModule |module @|func(?:\.func)? (?:\w++ )?@)"?([^\s,("]++)')
FUNCTION = re.compile(r'\s*+func(?:\.func)? (?:\w++ )?@("[^"]*+"|[^\s(]++)')
# What a format's printer starts a program with, and the outermost part that it prints last.
FIRST_PART = re.compile(r'\s*+(?:HloModule|"?(?:builtin\.)?module|meta_info_def|saved_model_schema_version)\b')
LAST_PART = re.compile(r'\s*+(?:ENTRY|"?(?:builtin\.)?module|versions)\b')
AFTER_THE_LAST = ("#", "{-#", "//", "}", "debug_info", "HloModule")  # the next module of a group, for one
OUTERMOST_WORDS = ("node ", "library ", "versions ", "func.func private ", "module ", "ENTRY ", "HloModule ", "#loc")
MANGLED_HEADER = re.compile(r"\b(?:entry_computation_layout|replica_count|num_partitions|is_scheduled)=")
BODY_ENDS = re.compile(r"\s*+(?:(?:func\.)?return\b|ROOT )")
BANNER = re.compile(r"[=*#~-]{2}")
LONGEST_TITLE = 100  # a longer line that ends in a colon is prose
MINGLED = "this log message is inside a program and looks like a part of it: expected one or the other on a line"
HEADLESS = "this module is damaged: expected its first line above this. Is that lost?"


@dataclass
class Piece:
    """A run of code. `rows` are line numbers from 0. `prefix` is the log's prefix on the latest, if it had one."""

    rows: list[int]
    title: str = ""
    prefix: str = ""
    borrowed: list[int] = field(default_factory=list)
    fault: tuple[int, str] | None = None  # a row, and why the piece cannot be trusted because of it
    depth: int = 0  # of brackets, at its end
    closes_too_much: bool = False
    is_program: bool = False  # as opposed to a single op or attribute, of which logs have many
    has_last_part: bool = False

    def add(self, row: int, line: str, prefix: str) -> None:
        self.rows.append(row)
        self.prefix = prefix
        self.is_program = self.is_program or bool(START.match(line) and line.lstrip()[0] not in "#!")
        self.has_last_part |= self.depth == 0 and bool(LAST_PART.match(line) and START.match(line))
        depth = self.depth + _depth_change(line)
        self.closes_too_much |= depth < 0
        self.depth = max(depth, 0)

    @property
    def is_damaged(self) -> bool:
        return bool(self.fault or self.depth or self.closes_too_much)


def starts_a_program(text: str) -> bool:
    comments = COMMENTS.match(text)
    return bool(comments and START.match(text, comments.end()))


def is_all_code(text: str) -> bool:
    """Of a text that starts with a program: whether there is nothing around or inside it to leave out."""
    if any(mark in text for mark in "\x1b\xa0\b\a") or SEPARATOR.match(text[:400].partition("\n")[0]):
        return False
    last = text.rfind("\n", 0, len(text.rstrip()))
    for at in (last, *(found.start() for found in UNUSUAL_LINE.finditer(text))):
        end = text.find("\n", at + 1)
        line = text[at + 1 : end if end >= 0 else None]
        if SEPARATOR.match(line) or LOG_PREFIX.match(line) or not CODE.match(line):
            return False
    return True


def _depth_change(line: str) -> int:
    return sum(bool(opens) - bool(closes) for opens, closes in BRACKET.findall(line))


def _title(said: str) -> str:
    """What the line before a program says, if it announces it."""
    if said.endswith((".pbtxt", ".mlir")):
        return said.split()[-1].rpartition("/")[2]
    return said[:-1] if said.endswith(":") and len(said) < LONGEST_TITLE else ""


class Extraction(Lines):
    """`pieces` say which of the lines make up each program."""

    def __init__(self, text: str) -> None:
        super().__init__(text)
        self.fences = [row for row, line in enumerate(self.lines) if FENCE.match(line)]
        self.pieces = [piece for title, rows in self._sections() for piece in self._pieces(title, rows)]
        self._mark_lost_headers()
        self._complete_functions()

    def text(self, piece: Piece) -> str:
        """All other lines are left blank, so that a line keeps its number."""
        rows = {*piece.rows, *piece.borrowed}
        return "\n".join([self.lines[row] if row in rows else "" for row in range(max(rows) + 1)]) + "\n"

    def name(self, piece: Piece) -> str:
        named = next(filter(None, (NAME.search(self.lines[row]) for row in piece.rows[:40])), None)
        if piece.title:
            return piece.title
        if named:
            return named[1]
        return "a GraphDef" if "node" in self.lines[piece.rows[0]] else ""

    def _sections(self) -> Iterator[tuple[str, range]]:
        """Between separators, and if there are Markdown fences, inside those."""
        ends = [*self.fences, len(self.lines)]
        spans = list(zip(ends[::2], ends[1::2]))
        if not any(CODE.match(line) for start, stop in spans for line in self.lines[start + 1 : stop]):
            spans = [*pairwise([-1, *ends])]
        for start, stop in spans:
            title = ""
            for row in range(start + 1, stop):
                if separator := SEPARATOR.match(self.lines[row]):
                    yield title, range(start + 1, row)
                    title = separator[1] or ""
                    start = row
            yield title, range(start + 1, stop)

    def _pieces(self, title: str, rows: range) -> list[Piece]:
        found = self._runs_of_code(rows)
        kept = [piece for piece in found if piece.is_program or self._is_fragment(piece)]
        if (
            found
            and not any(piece.is_program for piece in kept)
            and not self.log_prefixes
            and (title or not self.fences)
        ):
            whole = Piece([])  # it may be a program without the usual start, so let the reader judge
            for row in range(found[0].rows[0], found[-1].rows[-1] + 1):
                whole.add(row, self.lines[row], "")
            kept = [whole]
        else:
            for piece in kept:
                if not piece.is_program:
                    piece.fault = piece.rows[0], HEADLESS
        if title and not kept:
            kept = [Piece([rows.start - 1], fault=(rows.start - 1, "expected a module after this. Is it cut off?"))]
        for piece in kept[:1]:
            piece.title = title or piece.title
        return kept

    def _is_fragment(self, piece: Piece) -> bool:
        """Whether it is what is left of a program. A log also quotes single ops, but those are whole in themselves."""
        lines = [self.lines[row] for row in piece.rows]
        if not any(STATEMENT.match(line) or AN_OP.search(line) for line in lines):
            return False
        has_body = len(lines) > 1 and any(map(BODY_ENDS.match, lines))
        return not self.log_prefixes or piece.closes_too_much or has_body

    def _runs_of_code(self, rows: range) -> list[Piece]:
        pieces = list[Piece]()
        chatter = list[int]()  # since the latest line of code
        for row in rows:
            line = self.lines[row]
            prefix = self.log_prefixes.get(row, "")
            if not line.strip():
                continue
            piece = pieces[-1] if pieces else None
            if piece and self._interrupts(piece, row):
                if AN_OP.search(line) and not piece.fault:
                    piece.fault = row, MINGLED
            elif piece and not chatter and self._is_inside(piece, row):
                piece.add(row, line, prefix)
            elif not self._is_code(row):
                chatter.append(row)
            elif piece and self._resumes(piece, chatter, row):
                for other in (*(other for other in chatter if other not in self.log_prefixes), row):
                    piece.add(other, self.lines[other], prefix)
                chatter.clear()
            else:
                pieces.append(Piece([], _title(self.lines[chatter[-1]].strip()) if chatter else ""))
                pieces[-1].add(row, line, prefix)
                chatter.clear()
        return pieces

    def _is_code(self, row: int) -> bool:
        """The last line may be the first letters of a start, where a file is cut off."""
        line = self.lines[row]
        if line.lstrip().startswith(("//", "# ")):
            return False
        is_cut_off = row == len(self.lines) - 1 and any(word.startswith(line.strip()) for word in OUTERMOST_WORDS)
        return is_cut_off or bool(CODE.match(line))

    def _is_message(self, piece: Piece) -> bool:
        """Whether it began with a log message that only looks like code."""
        first = self.lines[piece.rows[0]]
        is_fragment = piece.closes_too_much and STATEMENT.match(first)
        return piece.rows[0] in self.log_prefixes and not START.match(first) and not is_fragment

    def _has_other_prefix(self, piece: Piece, row: int) -> bool:
        return row in self.log_prefixes and self.log_prefixes[row] != piece.prefix

    def _is_new_message(self, piece: Piece, row: int) -> bool:
        is_header = row in self.log_prefixes and self.lines[row].lstrip().startswith("HloModule")
        return is_header or self._has_other_prefix(piece, row)

    def _interrupts(self, piece: Piece, row: int) -> bool:
        """Whether this is another thread's message, in the middle of a program."""
        is_open = piece.depth > 0 and not self._is_message(piece)
        return is_open and self._has_other_prefix(piece, row) and not START.match(self.lines[row])

    def _is_inside(self, piece: Piece, row: int) -> bool:
        """Whether the line is the piece's whatever it looks like."""
        line = self.lines[row]
        if self._is_new_message(piece, row):
            return False
        if self._is_message(piece) and FIRST_PART.match(line):
            return False
        is_lost_body = line[0].isspace() and not piece.is_program and not START.match(line)
        goes_on = self.lines[piece.rows[-1]].rstrip().endswith((",", "->"))
        return piece.depth > 0 or goes_on or is_lost_body or line.lstrip().startswith(("//", "# "))

    def _resumes(self, piece: Piece, chatter: list[int], row: int) -> bool:
        """Whether a line of code, outside all brackets, is more of the piece above it."""
        line = self.lines[row]
        is_start = bool(START.match(line))
        if self._is_new_message(piece, row):
            return False
        if is_start and self._is_message(piece) and not line.lstrip().startswith("ENTRY"):
            return False
        if not chatter:
            is_new = bool(FIRST_PART.match(line)) and piece.closes_too_much
            is_over = piece.has_last_part and not line.lstrip().startswith(AFTER_THE_LAST)
            return not (self.log_prefixes and (is_over or is_new))
        if piece.has_last_part or not piece.is_program or piece.is_damaged or FIRST_PART.match(line):
            return False
        # The chatter is between two parts of a program, unless it announces another program.
        said = [self.lines[other].strip() for other in chatter]
        if self.lines[piece.rows[0]].lstrip().startswith("HloModule"):
            return True
        if _title(said[-1]) or BANNER.match(said[-1]):
            return False
        if any(other in self.log_prefixes for other in chatter):
            return self.lines[piece.rows[0]].lstrip().startswith("node") and all(map(self.log_prefixes.get, chatter))
        return is_start or bool(STATEMENT.match(line))

    def _mark_lost_headers(self) -> None:
        """HLO may go without its header, but a dump that prints one prints them all."""

        def has(piece: Piece, word: str) -> bool:
            return any(self.lines[row].lstrip().startswith(word) for row in piece.rows)

        modules = [piece for piece in self.pieces if has(piece, "ENTRY ")]
        headless = [piece for piece in modules if not has(piece, "HloModule")]
        for piece in headless:
            above = "".join(self.lines[max(piece.rows[0] - 3, 0) : piece.rows[0]])
            if len(headless) < len(modules) or has(piece, "FileNames") or MANGLED_HEADER.search(above):
                piece.fault = piece.fault or (piece.rows[0], HEADLESS)

    def _functions(self, rows: Sequence[int]) -> dict[str, list[int]]:
        """The rows of each function."""
        found: dict[str, list[int]] = {}
        name = ""
        depth = 0
        for row in rows:
            if depth <= 0:
                head = FUNCTION.match(self.lines[row])
                name = head[1] if head else ""
                depth = 0
            if name:
                found.setdefault(name, []).append(row)
                depth += _depth_change(self.lines[row])
        return found

    def _complete_functions(self) -> None:
        """After a pass on one function, MLIR prints only that. The others are as they were last printed."""
        latest: dict[str, list[int]] = {}
        for piece in self.pieces:
            if not piece.title.startswith(("After ", "Before ")):
                continue
            own = self._functions(piece.rows)
            if FUNCTION.match(self.lines[piece.rows[0]]):
                piece.borrowed = [row for name, rows in latest.items() if name not in own for row in rows]
                own = latest | own
            latest = own
