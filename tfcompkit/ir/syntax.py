"""The text of types and attributes. A program keeps that text, in MLIR's spelling, and decodes it on demand."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, NoReturn, TypeVar

import numpy as np

from tfcompkit.ir import literals
from tfcompkit.ir.errors import InputError, Source

T = TypeVar("T")

CONTROL = "!tf_executor.control"
TOKEN = "!tf_executor.token"
SPACE = r"\s*+(?://[^\n]*+\s*+)*+"
STRING = r'"(?:[^"\\\n]++|\\(?:[0-9a-fA-F]{2}|["\\nt]))*+"'
WORD = r"[A-Za-z_][\w$.]*+"
SUFFIX = r"(?:\d++|[A-Za-z$._-][\w$.-]*+)"


def token(pattern: str) -> re.Pattern[str]:
    """A pattern that skips space and comments, and has the token as its first group."""
    return re.compile(f"{SPACE}({pattern})", re.ASCII)


NEXT_CHARACTER = token(".?")
A_STRING = token(STRING)
A_WORD = token(WORD)
A_KEY = token(f"{WORD}|{STRING}")
A_NUMBER = token(r"-?\s*(?:0x[0-9a-fA-F]+|\d+(?:\.\d*(?:[eE][-+]?\d+)?)?)")
A_SYMBOL = token(f"@(?:{WORD}|{STRING})")
A_TYPE_NAME = token("!" + SUFFIX)
AN_ATTRIBUTE_NAME = token("#" + SUFFIX)
A_DIMENSION = token(rf"(?:\d+|[?*]|\[\d+\]){SPACE}x")
A_TENSOR_TYPE = token(r"tensor<[\w?*!.<>]{1,200}+")
SHORT_DICTIONARY = re.compile(r"\{[^{}]{0,200}+\}")
SCALAR_TYPE = re.compile(r"[su]?i\d+|b?f16|t?f32|f64|f80|f128|f\dE\dM\d\w*|index|none")
BRACKET = re.compile(rf'(?:[^<>()\[\]{{}}"/-]++|{STRING}|->|-|//[^\n]*+|/|>=(?= ))*+(.?)', re.DOTALL)
CLOSERS = {"<": ">", "(": ")", "[": "]", "{": "}"}
BRACKETED_ATTRIBUTES = {"opaque", "affine_map", "affine_set", "strided"}
TF_ELEMENTS = re.compile(
    r"(resource|variant|string|qu?int(8|16|32))(ref)?|(u?int(4|8|16|32|64)|bool|half|bfloat16|f32|f64|complex(64|128)|float\w+)ref"
)
OLD_DIALECT = re.compile(rf"{STRING}|(?<=[!#])(tf)(?=\.)")
RESOURCE_TYPE = re.compile(r"(?:tensor<[\d?*x]*)?!tf_type\.resource\b")
TENSOR_TYPE = re.compile(r"tensor<((?:[\d?*]+x)*)(.*)>")
TO_ESCAPE = re.compile(r"[^ !#-\[\]-~]+")
NOT_IN_A_NAME = re.compile(r"^(?=\d)|[^\w.]", re.ASCII)
JUST_A_WORD = re.compile(WORD, re.ASCII)
DTYPE_NAMES = {"float": "f32", "half": "f16", "double": "f64", "bfloat16": "bf16", "bool": "i1"}
DTYPE_NAMES |= {"complex64": "complex<f32>", "complex128": "complex<f64>"}


class Raw(str):
    """MLIR text that stands for itself, such as `Raw("dense<1.0> : tensor<f32>")` or `Raw("@callee")`.

    >>> import tfcompkit as tk
    >>> g = tk.Builder()
    >>> program = g.build(g.Neg(g.arg("x"), name="a"), g.Abs(g.arg("y"), name="b"))
    >>> program.with_attr("a", _limit=tk.Raw("dense<1.0> : tensor<f32>"))["a"].attrs
    {'_limit': Raw('dense<1.0> : tensor<f32>')}
    """

    def __repr__(self) -> str:
        return f"Raw({super().__repr__()})"


def unquote(text: str) -> str:
    if "\\" not in text:
        return text[1:-1]
    escapes = {b"n": b"\n", b"t": b"\t", b'"': b'"', b"\\": b"\\"}
    data = text[1:-1].encode(errors="surrogateescape")
    data = re.sub(rb"\\([0-9a-fA-F]{2}|.)", lambda m: escapes.get(m[1]) or bytes.fromhex(m[1].decode()), data)
    return data.decode(errors="surrogateescape")


def _escape(found: re.Match[str]) -> str:
    return "\\" + found[0].encode(errors="surrogateescape").hex("\\").upper()


def quote(text: str) -> str:
    return f'"{TO_ESCAPE.sub(_escape, text)}"'


def bare(name: str) -> str:
    """A key or a symbol's name, in quotes only if it needs them."""
    return name if JUST_A_WORD.fullmatch(name) else quote(name)


def value_name(name: str) -> str:
    """The nearest thing to a name that a value can have in the text."""
    return "%" + NOT_IN_A_NAME.sub("_", name)


def symbol_path(text: str) -> list[str]:
    """The names in `@module::@function`."""
    return [unquote(name) if name[0] == '"' else name for name in re.findall(f"@({WORD}|{STRING})", text)]


def function_type(inputs: list[str], outputs: list[str]) -> str:
    single = len(outputs) == 1 and not outputs[0].startswith("(")
    return f"({', '.join(inputs)}) -> " + (outputs[0] if single else f"({', '.join(outputs)})")


def dictionary(texts: Mapping[str, str]) -> str:
    return "{" + ", ".join(bare(key) + ("" if text == "unit" else f" = {text}") for key, text in texts.items()) + "}"


def element_type(dtype: str) -> str:
    """MLIR's spelling of a dtype: `float32` and `f32` give `f32`, and `string` gives `!tf_type.string`."""
    if TF_ELEMENTS.fullmatch(dtype):
        return "!tf_type." + dtype
    sized = re.fullmatch(r"(float|int|uint)(\d+)", dtype)
    return {"float": "f", "int": "i", "uint": "ui"}[sized[1]] + sized[2] if sized else DTYPE_NAMES.get(dtype, dtype)


def element_of(value_type: str) -> str:
    found = TENSOR_TYPE.fullmatch(value_type)
    return found[2] if found else value_type


def float_text(value: float) -> str:
    """MLIR wants a point in every float."""
    return re.sub(r"^(-?\d+)e", r"\1.0e", repr(float(value)))


def encode(value: object) -> str:
    """The attribute text for a Python value."""
    value = value.item() if isinstance(value, np.generic) else value
    match value:
        case Raw():
            return Cursor.whole(value, Cursor.attribute_text)
        case bool():
            return "true" if value else "false"
        case int() if -(2**63) <= value < 2**63:
            return f"{value} : i64"
        case float() if math.isfinite(value):
            return f"{float_text(value)} : f32"
        case str():
            return quote(value)
        case list() | tuple():
            return f"[{', '.join(map(encode, value))}]"
        case dict():
            return dictionary({str(key): encode(item) for key, item in value.items()})
    raise InputError(
        f"{value!r} cannot be an attribute: expected a bool, finite number, string, list, dict or Raw text"
    )


def decode(text: str, aliases: Mapping[str, str]) -> Any:
    """The Python value of attribute text: a bool, number, string, list or dict, and otherwise `Raw`."""
    if text[0] == text[-1] == '"':
        return unquote(text)
    return Cursor(Source("attribute", text), aliases).attribute()


def item_texts(text: str, aliases: Mapping[str, str]) -> list[str]:
    """The text of each item in the text of a list."""
    while text in aliases:
        text = aliases[text]
    cursor = Cursor(Source("attribute", text), aliases)
    return cursor.listed("[", cursor.attribute_text) if text.startswith("[") else []


class Entry(NamedTuple):
    text: str
    end: int  # counted from its dictionary's start


class Cursor:
    """A place in MLIR text, which reads the type or attribute that stands there."""

    def __init__(self, source: Source, aliases: Mapping[str, str]) -> None:
        self.source = source
        self.text = source.text
        self.at = 0
        self.aliases = aliases
        self.alias_values: dict[str, Any] = {}
        self.tensor_types: dict[str, str] = {}
        self.dictionaries: dict[str, dict[str, Entry]] = {}

    @staticmethod
    def whole(text: str, read: Callable[["Cursor"], T]) -> T:
        """Read a text that must hold one thing and no more."""
        cursor = Cursor(Source("<text>", text), {})
        found = read(cursor)
        if cursor.peek():
            cursor.fail("the end of the text")
        return found

    def skip(self) -> int:
        self.peek()
        return self.at

    def peek(self) -> str:
        """Move to the next token, and return its first character."""
        found = NEXT_CHARACTER.match(self.text, self.at)
        assert found
        self.at = found.start(1)
        return found[1]

    def take(self, pattern: re.Pattern[str]) -> str | None:
        found = pattern.match(self.text, self.at)
        if found is None:
            return None
        self.at = found.end()
        return found[1]

    def need(self, pattern: re.Pattern[str], expected: str) -> str:
        return self.take(pattern) or self.fail(expected)

    def accept(self, mark: str) -> bool:
        if not self.text.startswith(mark, self.at):
            self.peek()
            if not self.text.startswith(mark, self.at):
                return False
        self.at += len(mark)
        return True

    def keyword(self, word: str) -> bool:
        found = A_WORD.match(self.text, self.at)
        return found is not None and found[1] == word and self.accept(word)

    def expect(self, mark: str, purpose: str = "") -> None:
        if not self.accept(mark):
            self.fail(f"'{mark}' {purpose}".strip())

    def fail(self, expected: str) -> NoReturn:
        found = re.match(r"[%@#!^]?[\w.]+|.", self.text[self.skip() : self.at + 40])
        if found is None:
            self.refuse(len(self.text.rstrip()), f"expected {expected}, but the text ends here. Is it cut off?")
        if found[0] == '"' and not A_STRING.match(self.text, self.at):
            self.refuse(self.at, r"expected a string that closes on its line, with only \\, \", \n, \t or \XX escapes")
        self.refuse(self.at, f"expected {expected}, found '{found[0]}'{self.source.hint_of_a_cut(self.at)}")

    def refuse(self, at: int, message: str) -> NoReturn:
        raise self.source.error(at, message)

    def separated(self, read: Callable[[], T]) -> list[T]:
        items = [read()]
        while self.accept(","):
            items.append(read())
        return items

    def listed(self, opener: str, read: Callable[[], T]) -> list[T]:
        """Items between brackets, with commas between them."""
        self.expect(opener)
        if self.accept(CLOSERS[opener]):
            return []
        items = self.separated(read)
        if not self.accept(CLOSERS[opener]):
            self.fail(f"',' or '{CLOSERS[opener]}'")
        return items

    def bracketed(self, opener: str) -> str:
        """The text from a bracket to its partner, unread but for its nesting."""
        start = self.skip()
        self.expect(opener)
        awaited = [CLOSERS[opener]]
        while awaited:
            mark = self.take(BRACKET) or ""
            if mark in CLOSERS:
                awaited.append(CLOSERS[mark])
            elif mark == awaited[-1]:
                awaited.pop()
            elif not mark:
                problem = f"this '{opener}' is never closed: expected '{awaited[-1]}', but the text ends"
                self.refuse(start, f"{problem}. Is a bracket missing, or is the text cut off?")
            else:
                self.at -= len(mark)
                self.fail(f"'{awaited[-1]}'")
        return self.text[start : self.at]

    def alias(self, name: str) -> str:
        if name not in self.aliases:
            self.refuse(self.at - len(name), f"{name} is not defined: expected a line '{name} = ...' above")
        return self.aliases[name]

    def type(self) -> str:
        """A type, spelled as TensorFlow prints it. A text has few tensor types, and each is read once."""
        tensor = A_TENSOR_TYPE.match(self.text, self.at)
        if tensor and tensor[1] in self.tensor_types:
            self.at = tensor.end()
            return self.tensor_types[tensor[1]]
        spelled = self.new_type()
        if tensor and self.at == tensor.end():
            self.tensor_types[tensor[1]] = spelled
        return spelled

    def new_type(self) -> str:
        if self.peek() == "(":
            return function_type(*self.signature())
        if name := self.take(A_TYPE_NAME):
            return self.dialect_type(name) if "." in name else self.alias(name)
        start = self.at
        word = self.take(A_WORD) or ""
        if SCALAR_TYPE.fullmatch(word):
            return word
        if word in ("complex", "tuple"):
            return f"{word}<{', '.join(self.listed('<', self.type))}>"
        if word not in ("tensor", "vector", "memref"):
            self.at = start
            self.fail("a type")
        self.expect("<")
        shape = ""
        while size := self.take(A_DIMENSION):
            shape += size[:-1].split()[0] + "x"
        parts = [shape + self.type(), *(self.separated(self.attribute_text) if self.accept(",") else [])]
        self.expect(">", f"to close the {word} type")
        return f"{word}<{', '.join(parts)}>"

    def dialect_type(self, name: str) -> str:
        start = self.at - len(name)
        dialect, _, kind = name[1:].partition(".")
        if name in (CONTROL, TOKEN):
            return name
        if dialect not in ("tf", "tf_type") or not TF_ELEMENTS.fullmatch(kind):
            self.refuse(start, f"expected a TensorFlow type such as !tf_type.resource, found '{name}'")
        has_subtypes = kind in ("resource", "variant") and self.text.startswith("<", self.at)
        return f"!tf_type.{kind}" + (f"<{', '.join(self.listed('<', self.type))}>" if has_subtypes else "")

    def signature(self) -> tuple[list[str], list[str]]:
        inputs = self.listed("(", self.type)
        self.expect("->", "and the result types")
        return inputs, self.listed("(", self.type) if self.peek() == "(" else [self.type()]

    def entries(self, ends: dict[str, int] | None = None) -> dict[str, str]:
        """A dictionary, as the text of each value. Where each ends is noted in `ends`. A short one is read once."""
        start = self.skip()
        short = SHORT_DICTIONARY.match(self.text, start)
        if short and short[0] in self.dictionaries:
            self.at = short.end()
            entries = self.dictionaries[short[0]]
        else:
            entries = self.new_entries()
            if short and self.at == short.end():
                self.dictionaries[short[0]] = entries
        if ends is not None:
            ends.update((key, start + entry.end) for key, entry in entries.items())
        return {key: entry.text for key, entry in entries.items()}

    def new_entries(self) -> dict[str, Entry]:
        opening = self.at
        entries: dict[str, Entry] = {}

        def entry() -> None:
            start = self.skip()
            key = self.need(A_KEY, "an attribute's name")
            if key[0] == '"':
                key = unquote(key)
            text = self.attribute_text() if self.accept("=") else "unit"
            if key in entries:
                self.refuse(start, f"the attribute '{key}' is given twice: expected it once")
            entries[key] = Entry(text, self.at - opening)

        self.listed("{", entry)
        return entries

    def attribute_text(self) -> str:
        start = self.skip()
        self.attribute()
        text = self.text[start : self.at]
        if "!tf." in text or "#tf." in text:  # the dialect of types was split off as tf_type in 2021
            text = OLD_DIALECT.sub(lambda found: "tf_type" if found[1] else found[0], text)
        if "\n" in text:
            text = re.sub(rf"({STRING})|(?:\s|//[^\n]*)+", lambda found: found[1] or " ", text)
        return text

    def attribute(self) -> Any:
        mark = self.peek()
        start = self.at
        if mark == "[":
            return self.listed("[", self.attribute)
        if mark == "{":
            return {key: decode(text, self.aliases) for key, text in self.entries().items()}
        if mark == '"':
            string = unquote(self.need(A_STRING, "a string"))
            self.trailing_type()
            return string
        if number := self.take(A_NUMBER):
            return self.number("".join(number.split()), self.trailing_type(), start)
        if self.take(A_SYMBOL):
            while self.text.startswith("::", self.at) and self.accept("::"):
                self.need(A_SYMBOL, "a symbol")
        elif name := self.take(AN_ATTRIBUTE_NAME):
            if self.text.startswith("<", self.at):
                if name in ("#tf_type.shape", "#tf.shape"):
                    literals.check_shape(self)
                self.bracketed("<")
                self.trailing_type()
            elif "." not in name:
                if name not in self.alias_values:
                    self.alias_values[name] = decode(self.alias(name), self.aliases)
                return self.alias_values[name]
        elif (word := self.take(A_WORD)) in ("true", "false", "unit"):
            return word != "false"
        elif word == "loc":
            self.bracketed("(")
        elif word == "array":
            literals.check_array(self)
        elif word in ("dense", "dense_resource", "sparse"):
            self.constant(word)
        elif word in BRACKETED_ATTRIBUTES:
            self.bracketed("<")
            self.trailing_type()
        elif word or mark in ("!", "("):
            self.at = start
            self.type()
        else:
            self.fail("an attribute's value")
        return Raw(self.text[start : self.at])

    def constant(self, form: str) -> None:
        """Its type comes last, so its values are checked on a second look."""
        start = self.at
        self.bracketed("<")
        self.expect(":", "and the constant's type")
        value_type = self.type()
        if form != "dense_resource":
            end = self.at
            self.at = start
            literals.check_tensor(self, form, value_type)
            self.at = end

    def trailing_type(self) -> str | None:
        end = self.at
        if self.accept(":"):
            return self.type()
        self.at = end
        return None

    def number(self, digits: str, kind: str | None, start: int) -> Any:
        if "." in digits and kind and re.fullmatch(r"[su]?i\d+|index", kind):
            self.refuse(start, f"expected a whole number for the type {kind}, found '{digits[:40]}'")
        if "." in digits:
            return float(digits)
        if len(digits) > 80 or (kind and "f" in kind):  # the bits of a float, or wider than any dtype
            return Raw(self.text[start : self.at])
        value = int(digits, 16 if "x" in digits else 10)
        return bool(value) if kind == "i1" else value
