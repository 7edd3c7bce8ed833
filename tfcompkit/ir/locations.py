"""What an MLIR location says: the name of the graph node that an op came from, and the line of Python that made it."""

import re
from collections.abc import Iterator, Mapping

from tfcompkit.ir.syntax import STRING, SUFFIX, unquote

PART = re.compile(rf"fused<{STRING}>|({STRING})(?::(\d+))?|(#{SUFFIX})")
PLAIN_NAME = re.compile(r'"([^"\\]*+)(?<!:)"(?!:)')
FRAMEWORK = r"\b(?:tensorflow/(?:dtensor/)?python|(?:tf_)?keras/src|jax/_src)\b|-packages/(?:tensorflow|keras|absl)/"
PYTHON_ITSELF = r"^<(?:string>|frozen )|/lib(?:64)?/python3\.\d+t?/(?!\w+-packages)|/Lib/(?!site-packages)"
LIBRARY_FRAME = re.compile(f"{FRAMEWORK}|{PYTHON_ITSELF}".replace("/", r"[/\\]"))
MAKES_OPS = re.compile(r"tensorflow[/\\]python[/\\]framework[/\\](?:ops|op_def_library)\.py")


def _parts(location: str, aliases: Mapping[str, str]) -> Iterator[tuple[str, str | None]]:
    """Each string in a location, with its line number if it is a file's name, looking through aliases."""
    pending = [PART.finditer(location)]
    seen = set()
    while pending:
        part = next(pending[-1], None)
        if part is None:
            pending.pop()
        elif part[1]:
            yield unquote(part[1]), part[2]
        elif part[3] in aliases and part[3] not in seen:
            seen.add(part[3])
            pending.append(PART.finditer(aliases[part[3]]))


def node_name(location: str, aliases: Mapping[str, str], in_full: bool = False) -> str | None:
    """TensorFlow's importer writes `fused["OpType:", "node@function"(stack trace)]`."""
    plain = PLAIN_NAME.match(location)
    for text, line in [(plain[1], None)] if plain else _parts(location, aliases):
        if line is not None:
            break
        if not text.endswith(":"):
            return text.removesuffix("@") if in_full else text.partition("@")[0]
    return None


def python_line(location: str, aliases: Mapping[str, str]) -> str | None:
    """The innermost frame of the stack trace that is not in TensorFlow, Keras or Python itself, as `file:line`."""
    frames = [f"{text}:{line}" for text, line in _parts(location, aliases) if line is not None]
    if frames and MAKES_OPS.search(frames[-1]):  # MLIR has the innermost first, but TensorFlow 2.22 writes it last
        frames.reverse()
    return next((frame for frame in frames if not LIBRARY_FRAME.search(frame)), frames[0] if frames else None)
