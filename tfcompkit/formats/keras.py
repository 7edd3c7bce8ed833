"""A .keras file holds layers and no graph. So Keras builds the model, once its parts are vetted, and it is traced."""

import importlib
import io
import json
import re
import tempfile
import warnings
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tfcompkit.formats import disk
from tfcompkit.formats.graphdef.live import from_object
from tfcompkit.formats.graphdef.model import GraphDef
from tfcompkit.formats.keras_tracing import traced
from tfcompkit.ir.errors import InputError, printable

LONGEST_CAUSE = 400  # characters. Keras quotes the whole model in some of its errors

# Keras's safe mode is not enough. A setting of the process turns it off, it imports some other packages, and it lets a
# Lambda layer call any function of Keras's that is not on a list. So here only what is listed may be named.
VALUES = {"__keras_tensor__", "__tensor__", "__numpy__", "__bytes__", "__ellipsis__", "__slice__", "__tuple__"}
CLASS = re.compile(
    r"keras(?:(?:\.src)?\.(?:layers|models|ops|activations|initializers|regularizers|constraints|losses|metrics"
    r"|optimizers|dtype_policies|quantizers|random|applications|legacy\.layers)(?:\.[a-z]\w*)*)?:[A-Z]\w*"
)
WRAPPERS_OF_CODE = {"TFSMLayer", "TorchModuleWrapper", "JaxLayer", "FlaxLayer"}
FUNCTION_MODULES = ("activations", "losses", "metrics", "ops")
FUNCTION_NAME = re.compile(r"(?!get$|serialize$|deserialize$)[a-z]\w*")


def read_keras(data: bytes, name: str, inputs: Sequence[Any], signature: str | None) -> GraphDef:
    config = _config(data, name)
    keras = _keras(name)
    if problem := next(_foreign_parts(config, keras), None):
        remedy = "If you trust it, load it in Keras, then: tfcompkit.load(model)"
        raise InputError(printable(f"this model {problem}: expected only Keras's own parts. {remedy}"), name)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module=r"keras\.")  # advice for whoever trains it, once for each trace
            model = _model(data, keras)  # a traced function does not keep its variables alive
            function = traced(importlib.import_module("tensorflow"), model, inputs, signature, name)
    except InputError:
        raise
    except Exception as error:  # Keras, h5py and TensorFlow have no family of errors in common
        raise InputError(f"Keras cannot build and trace this model: {_cause(error)}", name) from error
    found = from_object(function, (), name, None)
    found.frames.clear()  # they are the lines that asked for the file. An op's name has its layer
    return found


def _cause(error: Exception) -> str:
    text = " ".join(re.sub(r"\x1b\[\d+m", "", str(error)).split())
    if len(text) > LONGEST_CAUSE:
        text = f"{text[: LONGEST_CAUSE // 2]} ... {text[-LONGEST_CAUSE // 2 :]}"
    return printable(text)


def _config(data: bytes, name: str) -> Any:
    """The description of the model, from an archive that is whole and not too large."""
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            disk.within_limit(sum(member.file_size for member in archive.infolist()), name)
            for member in ("config.json", "model.weights.h5"):
                if member not in archive.namelist():
                    raise InputError(f"expected a whole .keras file, but it has no {member}", name)
            if damaged := archive.testzip():
                raise InputError(f"expected a whole .keras file, but its {damaged!r} is damaged", name)
            config = json.loads(archive.read("config.json"))
    except InputError:
        raise
    except Exception as error:  # each way to compress has its own
        raise InputError(f"expected a whole .keras file, but it is damaged or cut off: {_cause(error)}", name) from None
    if not _is_object(config):
        raise InputError("expected a .keras file, but its config.json describes no model", name)
    return config


def _keras(name: str) -> Any:
    try:
        keras = importlib.import_module("keras")
    except ImportError as error:
        problem = f"this is a .keras file, and only Keras with TensorFlow can open it ({error})"
        raise InputError(f"{problem}. Run pip install tensorflow, and set KERAS_BACKEND=tensorflow", name) from None
    if keras.__version__.startswith("2."):
        raise InputError(f"this is a .keras file: expected Keras 3, but found Keras {keras.__version__}", name)
    if keras.backend.backend() != "tensorflow":
        problem = f"this is a .keras file, and Keras runs on {keras.backend.backend()} here: expected tensorflow"
        raise InputError(f"{problem}. Set KERAS_BACKEND=tensorflow before Python starts", name)
    return keras


def _is_object(part: Any) -> bool:
    return isinstance(part, dict) and "class_name" in part and "config" in part


def _foreign_parts(config: Any, keras: Any) -> Iterator[str]:
    """What the model would need from outside Keras, in words."""
    pending = [config]
    while pending:
        part = pending.pop()
        if _is_object(part) and not _is_keras_own(part, keras):
            yield f"uses {_title(part)}"
        if isinstance(part, dict):
            if isinstance(part.get("vocabulary"), str):
                yield f"reads its vocabulary from the file {part['vocabulary']!r}"
            pending.extend(part.values())
        elif isinstance(part, list):
            pending.extend(part)
        elif isinstance(part, str) and part in keras.saving.get_custom_objects():
            yield f"uses the custom object {part!r}"


def _is_keras_own(part: dict[str, Any], keras: Any) -> bool:
    kind = str(part["class_name"])
    module = part.get("module")
    name = str(part["config"]) if kind == "function" else kind
    if part.get("registered_name") not in (None, kind, name):
        return False
    if kind != "function":
        return kind in VALUES or (kind not in WRAPPERS_OF_CODE and bool(CLASS.fullmatch(f"{module}:{name}")))
    homes = [home for home in FUNCTION_MODULES if module == f"keras.{home}"]
    if module == "builtins":  # what Keras wrote for every function, up to 3.15
        homes = ["activations", "losses", "metrics"]
    return bool(FUNCTION_NAME.fullmatch(name)) and any(hasattr(getattr(keras, home), name) for home in homes)


def _title(part: dict[str, Any]) -> str:
    if part["class_name"] == "__lambda__":
        return "a Python lambda, which is stored as bytecode"
    if part["class_name"] == "function":
        return f"the function {part['config']!r:.80} of {part.get('module') or 'your own'}"
    return f"the class {part['class_name']!r:.80} of {part.get('module') or 'your own'}"


def _model(data: bytes, keras: Any) -> Any:
    """From a copy, so that Keras reads the very bytes that were vetted, under the suffix that it insists on."""
    with tempfile.TemporaryDirectory() as folder:
        copy = Path(folder, "model.keras")
        copy.write_bytes(data)
        return keras.saving.load_model(copy, safe_mode=True)
