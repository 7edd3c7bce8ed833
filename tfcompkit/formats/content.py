"""From a path, bytes or text to the modules in it, as text or bytes that a reader can take."""

import ast
import os
import re
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import NamedTuple

from tfcompkit.formats import disk, extraction, foreign, lines
from tfcompkit.formats.graphdef.containers import FIRST_FIELDS, meta_graphs, tag_sets_of
from tfcompkit.formats.hlo.proto import messages as hlo_protos
from tfcompkit.formats.hlo.proto.printer import printed
from tfcompkit.ir.errors import InputError, Source, did_you_mean
from tfcompkit.ir.hlo.text import SPACE

Stored = str | bytes | os.PathLike[str]
PROTO_TEXT = re.compile(rf"(?:\s++|#.*+)*+(?:{'|'.join(sum(FIRST_FIELDS.values(), ()))})\s*[{{:<]")
# HLO begins with a header, or with a computation and its first instruction.
HLO_TEXT = re.compile(
    rf"{SPACE}(?:HloModule\b|ENTRY\s|(?!module\b|func\b)%?[\w.-]++\s*+(?:\([^{{}}]*(?:\{{[^{{}}]*\}}[^{{}}]*)*?)?"
    rf"\{{{SPACE}(?:ROOT\s++)?%?[\w.-]++\s*+=)"
)
# An op of StableHLO's, or what JAX or XLA says of a module that has none.
STABLEHLO = re.compile(
    r"\b(?:(?:stablehlo|mhlo|chlo|vhlo)\.\w++(?:\"?\(| (?!=))|mhlo\.(?:num_partitions|is_dynamic)|jax\.result_info)"
)
TF_OP = re.compile(r'"tf\.\w++"\([%)]|tf_executor\.')
MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt", "saved_model.pb.gz", "saved_model.pbtxt.gz")
BINARY_GRAPH = re.compile(rb"\n" + foreign.VARINT + rb"\n" + foreign.VARINT + rb"[\w./>-]++\x12.[A-Z_]", re.DOTALL)
KERAS_ARCHIVE = re.compile(rb"PK\x03\x04.{26}(?:metadata\.json|config\.json|model\.weights\.h5)", re.DOTALL)
FIRST_TAGS = b"\x08\x0a\x12\x18\x22\x2a"  # of the fields that a GraphDef, MetaGraphDef or SavedModel may start with
SOME_PROGRAM = re.compile(r'HloModule|ENTRY|func|module|node|library|"tf\.|op: "')  # spares many other files the search
BINARY_MESSAGE = re.compile(rb"[%s][^\0]" % re.escape(FIRST_TAGS))
CONTROL_CHARACTER = re.compile(foreign.BINARY.decode())
PYTHON_STRING = re.compile(r"""\s*+(?:Out ?\[\d*\]:\s*+)?(b?(['"])(?:(?!\2)[^\\\n]|\\.)*+\2)\s*+""")
NO_PROGRAM = "there is no program here: expected a line that starts with module, func.func, HloModule or 'node {'"
EMPTY = "there is no program here. Is it empty?"
DUMP_SUFFIXES = (".mlir", ".pbtxt", ".pb", ".hlo", ".txt")
MOST_LISTED = 12


class Content(NamedTuple):
    data: str | bytes  # bytes only if it is not text
    name: str
    debug_info: bytes = b""
    meta_graph: int | None = None  # which one of a SavedModel's, if that has been picked

    @property
    def is_keras(self) -> bool:
        return isinstance(self.data, bytes) and bool(KERAS_ARCHIVE.match(self.data))

    @property
    def format(self) -> str:
        if isinstance(self.data, bytes):
            return "graphdef"
        if HLO_TEXT.match(self.data):
            return "hlo"
        return "graphdef" if PROTO_TEXT.match(self.data) else "mlir"


class Part(NamedTuple):
    """One module of a file or folder, not yet read. Parts with equal `fingerprint`s have equal text."""

    title: str
    read: Callable[[], Content]
    fingerprint: Callable[[], object] = object
    is_meta_graph: bool = False


def is_stablehlo(text: str) -> bool:
    """Of MLIR text. A module with TensorFlow's ops is TensorFlow's, whatever else it has."""
    return ("hlo." in text or "jax." in text) and not TF_OP.search(text) and bool(STABLEHLO.search(text))


def path_of(source: object) -> str | None:
    """As it was given, if it is the path of something that exists."""
    return os.fsdecode(source) if isinstance(source, str | os.PathLike) and os.path.exists(source) else None


def parts_of(source: Stored, name: str | None = None) -> list[Part]:
    """At least one."""
    if isinstance(source, bytes):
        name = name or "<bytes>"
        foreign.refuse_by_name(name)
        return _split(Content(_decoded(disk.unzipped(source, name), name), name))
    if isinstance(source, str) and re.search("[\n{]", source) and not os.path.exists(source):
        return _split(Content(source.removeprefix("\ufeff"), name or "<text>"))
    given = os.fsdecode(source)
    if not given:
        raise InputError("this is empty: expected a path, or a program's text")
    if given.startswith("example:") and not os.path.exists(given):
        raise InputError(f"in Python, load an example with tfcompkit.example({given[8:]!r})")
    path = Path(os.path.expanduser(given))
    if os.path.isdir(path):
        model = next((path / file for file in MODEL_FILES if os.path.exists(path / file)), None)
        return _split(_of_file(model, name or str(model))) if model else _of_folder(path, given)
    if not os.path.exists(path) and os.path.exists(f"{path}.index"):
        raise foreign.checkpoint(given)
    return _split(_of_file(path, name or given))


def modules_of(source: Stored, name: str | None = None) -> list[Part]:
    """As `parts_of`, but a SavedModel with several meta graphs has a part for each."""
    parts = parts_of(source, name)
    try:
        only = parts[0].read() if len(parts) == 1 else None
    except InputError:  # it is listed all the same, and refused when it is picked
        return parts
    if only is None or only.format != "graphdef":
        return parts
    tag_sets = tag_sets_of(only.data, only.name)
    if len(tag_sets) < 2:
        return parts
    return [
        Part(f"tags {','.join(tags)}", partial(only._replace, meta_graph=place), is_meta_graph=True)
        for place, tags in enumerate(tag_sets)
    ]


def chosen(parts: Sequence[Part], module: int | str | None, name: str | None) -> int:
    """The place of the part that is asked for: by its number, its title, or words that only its title has."""
    places = range(len(parts))
    if module is None:
        found = list(places)
        problem = f"this holds {len(parts):,} modules"
    elif isinstance(module, Integral) and not isinstance(module, bool):
        found = [n for n in places if module in (n, n - len(parts))]
        problem = f"there is no module {module}"
    elif isinstance(module, str):
        found = [n for n in places if module.lower() in parts[n].title.lower()]
        found = [n for n in found if module == parts[n].title] or found
        problem = f"{len(found):,} modules have {module!r} in their name"
    else:
        raise InputError(f"module is {module!r}: expected a number, or a part of a module's name", name)
    if len(found) == 1:
        return found[0]
    hint = did_you_mean(module, (part.title for part in parts)) if isinstance(module, str) and not found else ""
    listed = [f"\n{n:5}  {parts[n].title}" for n in (found or places)[:MOST_LISTED]]
    if len(found or places) > MOST_LISTED:
        listed.append("\n  ... tfcompkit.modules(FILE) lists them all")
    raise InputError(f"{problem}: expected module=N to pick one of these.{hint}{''.join(listed)}", name)


def _decoded(data: bytes, name: str) -> str | bytes:
    if KERAS_ARCHIVE.match(data):
        return data
    foreign.refuse_data(data, name)
    return _as_text(data)


def _as_text(data: bytes) -> str | bytes:
    """Binary data stays as it is."""
    if BINARY_MESSAGE.match(data) and _is_binary(data[:4096].decode("latin-1")):
        return data
    text = disk.decoded(data)
    if _is_binary(text[:4096]):
        return data
    return text if "\n" in text else text.replace("\r", "\n")


def _is_binary(head: str) -> bool:
    return bool(CONTROL_CHARACTER.search(head)) and not lines.START.match(head)


def _of_file(path: Path, name: str) -> Content:
    foreign.refuse_by_name(name)
    traces = path.parent / "debug" / "saved_model_debug_info.pb"
    debug_info = disk.read(traces, str(traces)) if path.name in MODEL_FILES and os.path.isfile(traces) else b""
    return Content(_decoded(disk.read(path, name), name), name, debug_info)


def _is_plain(text: str) -> bool:
    """Whether it is one program and nothing else. This must be quick, since every file is asked."""
    has_no_header = HLO_TEXT.match(text) and not text.lstrip().startswith("HloModule")
    return bool(extraction.starts_a_program(text) or has_no_header) and extraction.is_all_code(text)


def _unquoted(text: str) -> str:
    """A notebook shows a string that was returned, not printed, in quotes and on one line."""
    if quoted := PYTHON_STRING.fullmatch(text):
        with suppress(ValueError, SyntaxError), warnings.catch_warnings(action="ignore"):
            found = ast.literal_eval(quoted[1])
            return found if isinstance(found, str) else found.decode(errors="surrogateescape")
    return text


def _split(whole: Content) -> list[Part]:
    if kind := hlo_protos.kind_of(whole.data):
        return [Part(os.path.basename(whole.name), lambda: whole._replace(data=printed(whole.data, kind, whole.name)))]
    alone = [Part(os.path.basename(whole.name), lambda: whole)]
    if isinstance(whole.data, bytes) or _is_plain(whole.data):
        return alone
    if extraction.COMMENTS.fullmatch(whole.data):
        raise InputError(EMPTY, whole.name, 1, 1)
    found = extraction.Extraction(_unquoted(whole.data))
    if not found.pieces:
        if whole.format != "mlir" or (not found.log_prefixes and any(map(lines.CODE.match, found.lines))):
            return alone
        raise Source(whole.name, whole.data).error(0, NO_PROGRAM)

    def read(piece: extraction.Piece) -> Content:
        if piece.fault:
            row, message = piece.fault
            raise InputError(message, whole.name, row + 1, 1, found.lines[row])
        return whole._replace(data=found.text(piece))

    def part(piece: extraction.Piece) -> Part:
        title = f"{found.name(piece)}, line {piece.rows[0] + 1}".removeprefix(", ")
        return Part(
            f"{title} (damaged)" if piece.is_damaged else title,
            partial(read, piece),
            lambda: hash((*sorted(found.lines[row].strip() for row in (*piece.rows, *piece.borrowed)),)),
        )

    return [*map(part, found.pieces)]


def _holds_a_program(path: Path) -> bool:
    """Whether the file would load on its own, or is a dump that is damaged. Most tell by their first bytes."""
    is_dump = disk.is_named(path, *DUMP_SUFFIXES)
    head = _as_text(disk.head(path, foreign.HEAD))
    if not head:  # as a compiler that crashed leaves its last dump
        return is_dump
    if hlo_protos.kind_of(head):  # unless the same module is there as text
        twin = path.with_name(re.sub(r"\.hlo\.pb(?:txt)?\b", ".txt", path.name))
        return twin == path or not twin.exists()
    if isinstance(head, bytes):
        if BINARY_GRAPH.match(head):
            return True
        if head[:1] not in FIRST_TAGS:
            return False
    elif extraction.starts_a_program(head) or HLO_TEXT.match(head):
        return True
    try:
        data = _of_file(path, str(path)).data
    except InputError:
        return False
    if isinstance(data, bytes):
        return ".meta" in path.suffixes or bool(meta_graphs(data, str(path)))
    if not SOME_PROGRAM.search(data):
        return False
    pieces = extraction.Extraction(_unquoted(data)).pieces
    return any(piece.is_program or (is_dump and piece.closes_too_much) for piece in pieces)


def _dump_order(path: Path) -> str:
    """By the numbers in the names, with each "before" next to its "after". XLA's first file has no number."""
    name = re.sub(r"\d+", lambda number: number[0].zfill(20), path.name).replace(".before_optimizations", ".")
    stem = re.sub("_?(?:before|after)_?", "", name)
    return f"{stem}~" if "after" in name else stem


def _of_folder(folder: Path, name: str) -> list[Part]:
    try:
        files = sorted((path for path in folder.iterdir() if path.is_file()), key=_dump_order)
    except OSError as error:
        raise InputError(f"cannot read this folder: {error.strerror}", name) from None

    def read(path: Path) -> Content:
        parts = _split(_of_file(path, str(path)))
        return parts[chosen(parts, None, str(path))].read()

    def fingerprint(path: Path) -> int:
        return hash(disk.read(path, str(path)))

    if dumps := [*filter(_holds_a_program, files)]:
        return [Part(path.name, partial(read, path), partial(fingerprint, path)) for path in dumps]
    near = [found.parent for where in ("*", "..") for found in sorted(folder.glob(f"{where}/saved_model.pb*"))]
    if not near and any(path.suffix == ".index" for path in files):
        raise foreign.checkpoint(name)
    if any(path.name == "model.weights.h5" for path in files):
        remedy = "Load it with keras.saving.load_model, then: tfcompkit.load(model)"
        raise InputError(f"this is an unzipped Keras model: expected a .keras file. {remedy}", name)
    hint = f" Did you mean {os.path.normpath(near[-1])}?" if near else ""
    raise InputError(f"this is a folder with no saved_model.pb and no dumps: expected one or the other.{hint}", name)
