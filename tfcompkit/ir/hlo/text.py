"""The text of HLO attributes. A program keeps that text as it was written, and decodes it on demand."""

import re
from collections.abc import Container, Mapping
from typing import Any

from tfcompkit.ir.errors import InputError
from tfcompkit.ir.limits import HLO_NESTING
from tfcompkit.ir.syntax import Raw

COMMENT = r"//[^\n]*+|/\*(?s:.*?)\*/"
SPACE = rf"(?:\s++|{COMMENT})*+"
STRING = r'"(?:[^"\\]++|\\(?s:.))*+"'
NAME = r"[A-Za-z_][\w.-]*+"


def _bracketed(depth: int) -> str:
    inner = f"|{_bracketed(depth - 1)}" if depth > 1 else ""
    return rf'[{{(\[](?:[^{{}}()\[\]"/]++|{STRING}|{COMMENT}|/{inner})*+[}})\]]'


# The deepest tuple may stand in a header's `{(`, and hold an array's `[`.
BRACKETED = _bracketed(min(HLO_NESTING.value + 3, 500))
# A value ends at a space or a comma, unless braces follow, as in `mesh['d'=4] {'d'}`.
VALUE = rf'(?:[^\s,{{}}()\[\]"/]++|{STRING}|\s++(?=\{{)|{BRACKETED})++'
ENTRY = rf"(?a){SPACE},?{SPACE}({NAME}){SPACE}={SPACE}({VALUE})"
NUMBERS = re.compile(r"\{[\d\s,{}-]*\}", re.ASCII)
WHOLE_NUMBER = re.compile(r"-?\d{1,20}", re.ASCII)
CONTROL_CHARACTER = re.compile(r"[\x00-\x1f\x7f]")
ESCAPES = {"n": "\n", "t": "\t", "r": "\r"}
WORD_VALUED = ("direction", "kind", "type", "distribution", "algorithm", "fft_type", "dim_labels", "padding")


class Misfit(Exception):
    """What is wrong with a shape or an instruction, before it is known where that stands in a file."""

    def __init__(self, message: str, offset: int = 0) -> None:
        super().__init__(message)
        self.message = message
        self.offset = offset


def quote(text: str) -> str:
    text = text.replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n")
    return '"' + CONTROL_CHARACTER.sub(lambda found: f"\\{ord(found[0]):03o}", text) + '"'


def unquote(text: str) -> str:
    def character(found: re.Match[str]) -> str:
        return chr(int(found[1], 8)) if found[1] else ESCAPES.get(found[2], found[2])

    return re.sub(r"\\(?:([0-3][0-7]{2})|(.))", character, text[1:-1], flags=re.DOTALL)


def unused_name(stem: str, taken: Container[str]) -> str:
    """The first of `stem`, `stem.1`, `stem.2` and so on that is free."""
    name = stem
    number = 0
    while name in taken:
        number += 1
        name = f"{stem}.{number}"
    return name


def uncommented(text: str) -> str:
    return re.sub(f"({STRING})|{COMMENT}", lambda found: found[1] or " ", text) if "/" in text else text


def one_line(text: str) -> str:
    if "\n" not in text and "/*" not in text:
        return text
    return re.sub(rf"({STRING})|(?:\s|{COMMENT})+", lambda found: found[1] or " ", text)


def entries(text: str) -> dict[str, str] | None:
    """The texts in `{a=1 b={2}}`, or None if this is no such dictionary."""
    found = {}
    at = 1
    while entry := re.compile(ENTRY).match(text, at):
        found[entry[1]] = entry[2]
        at = entry.end()
    return found if text.startswith("{") and text[at:].strip(", ") == "}" else None


def numbers(text: str) -> Any:
    """The lists in `{{0,1},{1,2}}`, or None if this is something else."""
    if not NUMBERS.fullmatch(text) or len(text) > 10**7:
        return None
    stack: list[list[Any]] = [[]]
    for part in re.findall(r"-?\d{1,19}|[{}]", text):
        if part == "{":
            stack.append([])
        elif len(stack) == 1:
            return None
        else:
            item = stack.pop() if part == "}" else int(part)
            stack[-1].append(item)
    return stack[0][0] if len(stack) == 1 == len(stack[0]) else None


def decode(text: str) -> Any:
    """A number, truth value, string, list of numbers or dictionary; anything else stays `Raw`."""
    if text in ("true", "false"):
        return text == "true"
    if WHOLE_NUMBER.fullmatch(text):
        return int(text)
    if re.fullmatch(STRING, text):
        return unquote(text)
    if (found := numbers(text)) is not None:
        return found
    if parts := entries(text):
        return {key: decode(item) for key, item in parts.items()}
    return Raw(text)


def encode(key: str, value: object) -> str:
    if isinstance(value, Raw) or (isinstance(value, str) and (key in WORD_VALUED or value.startswith("{"))):
        text = one_line(value.strip())
        if key != "literal" and not re.fullmatch(VALUE, text):
            raise InputError(f"{str(value)!r} cannot be the value of {key}: expected HLO text with its brackets closed")
        return text
    if isinstance(value, str):
        return quote(value)
    if isinstance(value, Mapping):
        items = [f"{name}={quote(v) if type(v) is str else encode(name, v)}" for name, v in value.items()]
        return "{" + ("," if key == "frontend_attributes" else " ").join(items) + "}"
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, list | tuple | range):
        return "{" + ",".join(encode(key, item) for item in value) + "}"
    if isinstance(value, bool | int | float):
        return str(value).lower()
    raise InputError(f"{value!r} cannot be the value of {key}: expected a number, string, list, dict or tk.Raw text")
