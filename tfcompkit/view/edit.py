"""An edit is a call of one of Program's own methods, so it can be shown as code. A control stands for some edits."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from itertools import count
from keyword import iskeyword
from typing import Any, NamedTuple

from tfcompkit.formats.content import Content
from tfcompkit.formats.files import load
from tfcompkit.formats.stablehlo import original
from tfcompkit.formats.text import own_text
from tfcompkit.ir.errors import InputError
from tfcompkit.ir.program import Program
from tfcompkit.ir.syntax import Raw
from tfcompkit.ir.views import Op, Value
from tfcompkit.view.text_edits import Splice, spliced, splices

LONGEST_QUOTED = 20_000  # characters of a program's text
TEXT_EDITS = ("load", "splice")
METHODS = (  # all that a notebook's record or a link may call
    "with_attr",
    "with_channel",
    "with_colocation",
    "with_control_edge",
    "with_device",
    "with_facts",
    "with_fetch",
    "with_landmark",
    "with_op",
    "with_operands",
    "with_root",
    "with_route",
    "with_sharding",
    "with_token",
    "without",
    "without_control_edge",
)


class Edit(NamedTuple):
    """A call of one method. Ops and values are given by name, or as an Op where a name could be read as a type."""

    method: str
    arguments: tuple[Any, ...]
    keywords: Mapping[str, Any] = {}

    def apply(self, program: Program) -> Program:
        if self.method not in TEXT_EDITS:
            return getattr(program, self.method)(*self.arguments, **self.keywords)
        text = self.arguments[0] if self.method == "load" else _spliced_text(program, *self.arguments)
        # As it stands: the text holds the facts too, and a stray word that was typed here is no banner.
        return load(Content(text, "text"))

    def code(self, dialect: str) -> str:
        if self.method == "load":
            return f"edited = tk.load(\n{text_code(self.arguments[0])}\n)"
        if self.method == "splice":
            lines = [f"text = text[:{start}] + {new!r} + text[{end}:]" for start, end, new in self.arguments[1]]
            printer = self.keywords.get("printer", "to_hlo" if dialect == "hlo" else "to_mlir")
            return "\n".join([f"text = tk.{printer}(edited)", *lines, "edited = tk.load(text)"])
        if all(key.isidentifier() and not iskeyword(key) for key in self.keywords):
            keywords = [f"{key}={_code(value)}" for key, value in self.keywords.items()]
        else:
            keywords = [f"**{_code(self.keywords)}"]
        return f"edited = edited.{self.method}({', '.join([*map(_code, self.arguments), *keywords])})"


def text_edit(program: Program, old: str, new: str) -> Edit:
    """Of a long text only the changes, which keeps the weights out of the notebook and of "copy as code"."""
    if len(new) <= LONGEST_QUOTED:
        return Edit("load", (new,))
    keywords = {"printer": "to_stablehlo"} if original.source_of(program) else {}
    return Edit("splice", (_checksum(old), splices(old, new)), keywords)


def _checksum(text: str) -> int:
    return zlib.crc32(text.encode(errors="surrogatepass"))


def _spliced_text(program: Program, checksum: int, changes: Sequence[Splice]) -> str:
    text = own_text(program)
    if _checksum(text) != checksum:
        raise InputError("the text is not the one that this edit was made in")
    return spliced(text, changes)


def text_code(text: str) -> str:
    return "\n".join(f"    {line!r}" for line in text.splitlines(keepends=True) or ["\n"])


def _code(value: object) -> str:
    if isinstance(value, Op):
        return f"edited[{value.name!r}]"
    if isinstance(value, Value):
        block = f"edited[{str(value.function)!r}].regions[0][0].arguments[{value.position}]"
        is_main = value.function and value.function.index == value.program.graph.entry
        return repr(value.name) if is_main else block
    if isinstance(value, list):
        return f"[{', '.join(map(_code, value))}]"
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{key!r}: {_code(item)}" for key, item in value.items()) + "}"
    return f"tk.{value!r}" if isinstance(value, Raw) else repr(value)


class Control(NamedTuple):
    """`kind` is switch, number, choice, text, code, fixed, button or pair (a name and a value)."""

    id: str
    label: str
    kind: str
    value: Any
    edits: Callable[[Any], list[Edit]]
    options: Sequence[str] = ()

    def to_dict(self) -> dict[str, Any]:
        """What the page needs of it."""
        return {key: value for key, value in self._asdict().items() if key != "edits"}


def button(name: str, label: str, edits: Callable[[], list[Edit]]) -> Control:
    return Control(name, label, "button", None, lambda _: edits())


def control_edge_button(source: Op, target: Op, is_there: bool) -> Control:
    edit = Edit("without_control_edge" if is_there else "with_control_edge", (source.name, target.name))
    return button("control edge", "Remove control edge" if is_there else "Add control edge", lambda: [edit])


def whole_number(text: object) -> int:
    try:
        return int(str(text))
    except ValueError:
        raise InputError(f"{text!r} is not a whole number") from None


class Names:
    """Names that no op of a program has, in any function."""

    def __init__(self, program: Program) -> None:
        names = program.structure.lineage.names
        self._taken = {names[op_id].partition("@")[0] for op_id in program.structure.ops.id.tolist()}

    def new(self, stem: str) -> str:
        candidates = (f"{stem}_{n}" if n else stem for n in count())
        name = next(name for name in candidates if name not in self._taken)
        self._taken.add(name)
        return name
