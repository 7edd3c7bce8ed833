"""What Keras would compile of a model, each traced as `jit_compile=True` traces it."""

import re
import sys
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from tfcompkit.ir.errors import InputError, one_of

SIGNATURES = ("predict", "training", "train_step")
SPARSE_LOSS = re.compile("sparse_?categorical", re.IGNORECASE)


def is_model(thing: object) -> bool:
    return "tensorflow" in sys.modules and callable(thing) and hasattr(thing, "train_step")


def needs_signatures(model: Any, examples: Sequence[Any], signature: str | None) -> bool:
    """Whether a live model is traced as its file would be. If not, it is called once, with the examples."""
    has_target = len(examples) == 2 and not isinstance(examples[1], bool) and bool(getattr(model, "inputs", None))
    return bool(signature) or not examples or has_target


def traced(tf: Any, model: Any, examples: Sequence[Any], signature: str | None, name: str) -> Any:
    """A concrete function: the `signature`, or with none, one that calls both what inference and what training run."""
    one_of(signature, (None, *SIGNATURES), "a signature of a Keras model")
    is_compiled = getattr(model, "optimizer", None) is not None
    if signature == "train_step" and not is_compiled:
        raise InputError("this model was left without compile(): expected the signature predict or training", name)
    if len(examples) > 2:
        raise InputError("expected at most two examples: the model's input, and its target", name)
    if not examples and not getattr(model, "inputs", None):
        raise InputError("this model does not declare its input: expected an example, as in load(model, x)", name)
    compiled: Callable[[Callable[..., Any]], Any] = tf.function(jit_compile=True, autograph=False)

    @compiled
    def predict(x: Any) -> Any:
        return model(x, training=False)

    @compiled
    def training(x: Any) -> Any:
        return model(x, training=True)

    @compiled
    def train_step(x: Any, y: Any) -> Any:
        return model.train_step((x, y))

    def with_training(x: Any) -> Any:
        return predict(x), training(x)

    def with_train_step(x: Any, y: Any) -> Any:
        return predict(x), train_step(x, y)

    x = examples[0] if examples else _declared_input(tf, model)
    if signature == "training":
        return training.get_concrete_function(x)
    forward = predict.get_concrete_function(x)
    if signature == "predict":
        return forward
    if is_compiled:
        step = train_step if signature else tf.function(with_train_step, autograph=False)
        if examples[1:]:
            return step.get_concrete_function(x, examples[1])
        try:
            return step.get_concrete_function(x, _likely_target(tf, model, forward.structured_outputs))
        except (LookupError, TypeError, ValueError):
            problem = "the model does not say what targets its loss takes: expected examples, as in load(model, x, y)"
            if signature:
                raise InputError(problem, name) from None
            warnings.warn(f"{name}: train_step is left out, since {problem}", stacklevel=5)
    return tf.function(with_training, autograph=False).get_concrete_function(x)


def _declared_input(tf: Any, model: Any) -> Any:
    def spec(tensor: Any) -> Any:
        if tensor.sparse:
            return tf.SparseTensorSpec(tensor.shape, tensor.dtype)
        return tf.TensorSpec(tensor.shape, tensor.dtype)

    # `input` keeps the list or dict that the model takes. A Sequential model may have only the flat `inputs`.
    return tf.nest.map_structure(spec, getattr(model, "input", model.inputs[0]))


def _likely_target(tf: Any, model: Any, outputs: Any) -> Any:
    """A sparse loss takes the number of a class. Any other takes the like of its output."""
    targets = []
    for place, output in enumerate(tf.nest.flatten(outputs)):
        loss = model.loss
        if isinstance(loss, dict):
            keys = sorted(outputs) if isinstance(outputs, dict) else model.output_names
            loss = loss.get(keys[place])
        elif isinstance(loss, list | tuple):
            loss = loss[place]
        if SPARSE_LOSS.search(str(loss)):
            targets.append(tf.TensorSpec(output.shape[:-1], "int32"))
        else:
            targets.append(tf.TensorSpec(output.shape, "float32"))
    return tf.nest.pack_sequence_as(outputs, targets)
