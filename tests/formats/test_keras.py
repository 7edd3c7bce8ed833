"""With stand-ins for Keras and TensorFlow. tests/reference/live_objects.py tries the real ones."""

import io
import json
import random
import sys
import zipfile
from functools import wraps
from types import SimpleNamespace

import pytest

import tfcompkit as tk
from tfcompkit.cli import main
from tfcompkit.formats import disk

GRAPH = 'node { name: "idle" op: "NoOp" }'


def part(module, class_name, config=None, **more):
    return {"module": module, "class_name": class_name, "config": config or {}, **more}


def function(module, name):
    return part("keras.layers", "Lambda", {"function": part(module, "function", name)})


def archive(*layers, compression=zipfile.ZIP_STORED, weights="model.weights.h5", config=None):
    with zipfile.ZipFile(data := io.BytesIO(), "w", compression) as zipped:
        zipped.writestr("metadata.json", "{}")
        zipped.writestr("config.json", config or json.dumps(part("keras", "Sequential", {"layers": layers})))
        zipped.writestr(weights, bytes(5000))
    return data.getvalue()


class Function:
    """Tracing calls the function, and gives a graph of one op."""

    def __init__(self, python_function):
        self.python_function = python_function

    def __call__(self, *inputs):
        return self.python_function(*inputs)

    def get_concrete_function(self, *inputs):
        proto = SimpleNamespace(SerializeToString=tk.read_graphdef(GRAPH).to_bytes)
        ends = dict.fromkeys(["inputs", "outputs", "variables", "captures", "control_outputs"], ())
        graph = SimpleNamespace(as_graph_def=lambda add_shapes: proto, get_operations=list, **ends)
        return SimpleNamespace(graph=graph, function_def=SimpleNamespace(attr={}), structured_outputs=self(*inputs))


class Model:
    inputs = (SimpleNamespace(shape=(None, 4), dtype="float32", sparse=False),)
    optimizer = None

    def __init__(self):
        self.calls = set()

    def __call__(self, x, training):
        self.calls.add("training" if training else "predict")
        return SimpleNamespace(shape=(None, 3))

    def train_step(self, batch):
        if self.loss == "ctc" and batch[1] != "labels":
            raise ValueError("not labels")
        self.calls.add("train_step")
        self.target = batch[1]


@pytest.fixture
def keras(monkeypatch):
    def load_model(path, safe_mode):
        assert safe_mode
        keras.loaded.append(path.read_bytes())
        return keras.model

    keras = SimpleNamespace(
        __version__="3.16.0",
        backend=SimpleNamespace(backend=lambda: "tensorflow"),
        saving=SimpleNamespace(load_model=load_model, get_custom_objects=lambda: {"mine>swish": abs}),
        activations=SimpleNamespace(relu=abs, get=abs),
        losses=SimpleNamespace(),
        metrics=SimpleNamespace(),
        ops=SimpleNamespace(square=abs),
        model=Model(),
        loaded=[],
    )
    tensorflow = SimpleNamespace(
        function=lambda f=None, **options: Function(f) if f else Function,
        TensorSpec=lambda shape, dtype: (shape, dtype),
        nest=SimpleNamespace(
            map_structure=lambda f, one: f(one), flatten=lambda one: [one], pack_sequence_as=lambda _, flat: flat[0]
        ),
    )
    monkeypatch.setitem(sys.modules, "keras", keras)
    monkeypatch.setitem(sys.modules, "tensorflow", tensorflow)
    return keras


def compile_with(model, loss):
    model.optimizer = "sgd"
    model.loss = loss


def test_a_model_of_keras_own_parts_opens_whatever_it_is_called(keras, tmp_path):
    ops = part("keras.src.ops.numpy", "Add", {"x": {"class_name": "__tuple__", "config": [1]}}, registered_name="Add")
    data = archive(ops, function("keras.ops", "square"), function("builtins", "relu"))
    (file := tmp_path / "model.bin").write_bytes(data)
    assert main(["prune", str(file)]) == 0
    assert tk.modules(file)[0]["idle"]
    assert keras.loaded == [data, data]
    assert keras.model.calls == {"predict", "training"}


@pytest.mark.parametrize(
    ("signature", "calls"),
    [(None, {"predict", "train_step"}), ("predict", {"predict"}), ("training", {"training"})],
)
def test_signatures(keras, signature, calls):
    compile_with(keras.model, "mse")
    tk.load(archive(), signature=signature)
    assert keras.model.calls == calls


@pytest.mark.parametrize(
    ("loss", "target"), [("mse", ((None, 3), "float32")), (["sparse_categorical_crossentropy"], ((None,), "int32"))]
)
def test_targets_follow_from_the_loss(keras, loss, target):
    compile_with(keras.model, loss)
    tk.load(archive(), signature="train_step")
    assert keras.model.target == target


@pytest.mark.parametrize(
    ("examples", "signature", "calls"),
    [
        ((), None, {"predict", "train_step"}),
        (("x", "y"), None, {"predict", "train_step"}),
        (("x",), "training", {"training"}),
    ],
)
def test_a_live_model_is_traced_as_its_file_is(keras, examples, signature, calls):
    compile_with(keras.model, "mse")
    tk.load(keras.model, *examples, signature=signature)
    assert keras.model.calls == calls


def test_a_model_in_place_of_a_program_is_sent_to_load(keras):
    model = type("Sequential", (Model,), {"build": None})()
    with pytest.raises(tk.InputError, match=r"tfcompkit\.load"):
        tk.diagnose(model)


def test_an_unzipped_model_is_recognised(tmp_path):
    zipfile.ZipFile(io.BytesIO(archive())).extractall(tmp_path)
    with pytest.raises(tk.InputError, match="unzipped Keras model"):
        tk.load(tmp_path)


def test_a_step_that_cannot_be_traced_is_never_left_out_in_silence(keras):
    with pytest.raises(tk.InputError, match="without compile"):
        tk.load(archive(), signature="train_step")
    with pytest.raises(tk.InputError, match="train_step"):
        tk.load(archive(), signature="train")
    compile_with(keras.model, "ctc")
    with pytest.warns(UserWarning, match="train_step is left out"):
        tk.load(archive())
    with pytest.raises(tk.InputError, match=r"load\(model, x, y\)"):
        tk.load(archive(), signature="train_step")
    tk.load(archive(), "sounds", "labels")
    assert keras.model.target == "labels"


@pytest.mark.parametrize(
    ("layer", "words"),
    [
        (part("keras.layers", "Lambda", {"function": {"class_name": "__lambda__", "config": {}}}), "bytecode"),
        (part(None, "Mine"), "'Mine' of your own"),
        (part("keras_hub.layers", "Sampler"), "keras_hub"),
        (part("keras.layers", "TFSMLayer"), "TFSMLayer"),
        (part("keras.layers", "deserialize"), "deserialize"),
        (part("keras.callbacks", "CSVLogger"), "CSVLogger"),
        (part("keras.layers", "Dense", registered_name="Other"), "Dense"),
        (part("keras.layers", "Dense", {"activation": "mine>swish"}), "custom object 'mine>swish'"),
        (part("keras.layers", "StringLookup", {"vocabulary": "words.txt"}), "words.txt"),
        (function("builtins", "print"), "'print' of builtins"),
        (function("keras.tree", "flatten"), "keras.tree"),
        (function("keras.activations", "get"), "'get'"),
        (function("keras.ops", "square.real"), "square.real"),
    ],
)
def test_keras_never_sees_a_model_with_other_parts(keras, layer, words):
    with pytest.raises(tk.InputError, match=f"{words}.*only Keras's own parts"):
        tk.load(archive(layer))
    assert not keras.loaded


def test_without_the_right_keras(keras, monkeypatch):
    keras.backend.backend = lambda: "jax"
    with pytest.raises(tk.InputError, match=r"runs on jax.*KERAS_BACKEND=tensorflow"):
        tk.load(archive())
    keras.__version__ = "2.15.0"
    with pytest.raises(tk.InputError, match="expected Keras 3"):
        tk.load(archive())
    monkeypatch.setitem(sys.modules, "keras", None)
    with pytest.raises(tk.InputError, match="pip install tensorflow"):
        tk.load(archive())


def test_an_error_of_keras_is_short_and_names_the_file(keras):
    def load_model(path, safe_mode):
        raise TypeError(f"no layer.\n{'config ' * 1000} Unknown unit")

    keras.saving.load_model = load_model
    with pytest.raises(tk.InputError, match=r"(?s)net\.keras.*no layer.{0,400}Unknown unit"):
        tk.load(archive(), name="net.keras")


@pytest.mark.parametrize(
    ("data", "words"),
    [
        (archive()[:-100], "cut off"),
        (archive().replace(bytes(5000), b"\1" * 5000), "'model.weights.h5' is damaged"),
        (archive(weights="model.weights.npz"), "no model.weights.h5"),
        (archive(config="{"), "damaged"),
        (archive(config="[" * 100_000), "damaged"),
        (archive(config="[]"), "describes no model"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_damaged_archive(data, words):
    with pytest.raises(tk.InputError, match=words):
        tk.load(data)


def test_any_damage_is_an_input_error(monkeypatch):
    monkeypatch.setitem(sys.modules, "keras", None)
    chance = random.Random(0)
    for _ in range(300):
        data = bytearray(archive(compression=zipfile.ZIP_DEFLATED))
        data[chance.randrange(43, len(data))] = chance.randrange(256)
        with pytest.raises(tk.InputError, match=r"\.keras file|too large"):
            tk.load(bytes(data))


def test_the_limit_is_on_the_unpacked_size(monkeypatch):
    monkeypatch.setattr(disk, "FILE_BYTES", disk.FILE_BYTES._replace(value=4000))
    with pytest.raises(tk.InputError, match="too large"):
        tk.load(archive(compression=zipfile.ZIP_DEFLATED))


def test_the_step_of_fit_is_traced_without_taking_a_batch(keras):
    batches = []
    one_step_on_data = wraps(Function(batches.append))(lambda batch: None)

    def train_function(iterator):
        return one_step_on_data(next(iterator))

    assert tk.load(train_function, SimpleNamespace(element_spec="the type of a batch"))["idle"]
    assert batches == ["the type of a batch"]
    with pytest.raises(tk.InputError, match=r"tf\.data"):
        tk.load(train_function, iter([1]))
