"""ONNX files that are unusual, unsupported or damaged."""

import numpy as np
import onnx
import pytest

import supple
from onnx_models import assert_agrees, floats, parse


def small_model():
    return parse(
        """(float[n, 2, h, 4] x, int64[k] ids) => (y, z) {
            c = Conv<pads = [1, 1, 1, 1], strides = [1, 2]>(x, w)
            p = MaxPool<kernel_shape = [2, 1]>(c)
            t = Transpose<perm = [0, 2, 3, 1]>(p)
            s = Shape<end = 1>(t)
            flat = Concat<axis = 0>(s, last)
            r = Reshape(t, flat)
            g = Gather<axis = 1>(r, ids)
            y = Softmax(g)
            u = Slice(t, last, far, last)
            z = ReduceSum(u, last)
        }""",
        w=floats(1, 2, 3, 3),
        last=[-1],
        far=[9],
    )


SMALL_INPUTS = floats(2, 2, 3, 4), np.array([0, -1])


@pytest.fixture
def external(tmp_path):
    """A model whose weights are in a file beside it."""
    path = tmp_path / "folder" / "model.onnx"
    path.parent.mkdir()
    onnx.save(small_model(), path, save_as_external_data=True, location="data", size_threshold=0)
    return path


def test_external_data_is_copied(external):
    module = supple.compile(external)
    (external.parent / "data").unlink()
    assert_agrees(module, small_model(), *SMALL_INPUTS)
    with pytest.raises(supple.CompileError, match=r"tensor 'w'.*data: No such file"):
        supple.compile(external)


def test_external_data_needs_a_path(external):
    with pytest.raises(supple.CompileError, match="give the model as a path"):
        supple.compile(onnx.load(external, load_external_data=False))


@pytest.mark.parametrize(
    ("key", "value", "problem"),
    [
        ("location", "../data", "outside the model's folder"),
        ("location", "inner/../../data", "outside the model's folder"),
        ("offset", "4000", "truncated"),
        ("offset", "4x", "'4x' is not an offset"),
        ("length", "8", r"8 bytes, but f32\[1, 2, 3, 3\] needs 72"),
    ],
)
def test_wrong_external_data_is_refused(external, key, value, problem):
    model = onnx.load(external, load_external_data=False)
    next(e for e in model.graph.initializer[0].external_data if e.key == key).value = value
    external.write_bytes(model.SerializeToString())
    with pytest.raises(supple.CompileError, match=problem):
        supple.compile(external)


@pytest.mark.parametrize(
    "dtype", ["bool", "int8", "uint16", "int32", "int64", "uint64", "float16", "float32", "float64"]
)
def test_weights_listed_element_by_element(dtype):
    values = np.array([0, 1, -3, 100]).astype(dtype)
    model = parse("() => (y) { y = Identity(w) }")
    code = onnx.helper.np_dtype_to_tensor_dtype(values.dtype)
    model.graph.initializer.append(onnx.helper.make_tensor("w", code, [4], values))
    np.testing.assert_array_equal(supple.compile(model)(), values, strict=True)


def test_an_input_with_an_initializer_is_a_weight():
    model = parse("(float[n] x, float[1] w) => (y) { y = Add(x, w) }", w=floats(1))
    assert_agrees(supple.compile(model), model, floats(3))


def test_all_unsupported_operators_are_listed_at_once():
    text = """(float[n] x) => (y) {
        a = Unheard(x) b = Relu(a) [second] c = vendor.Relu(b, words) d = Unheard(c) y = Novel(d)
    }"""
    with pytest.raises(supple.CompileError) as refusal:
        supple.compile(parse(text, words=np.array(["of a type that is unsupported too"], object)))
    assert str(refusal.value).splitlines()[1:] == [
        "  Novel at the node that gives 'y'",
        "  Unheard at the node that gives 'a' and 1 more",
        "  vendor.Relu at node 'second'",
    ]


@pytest.mark.parametrize(
    ("body", "problem"),
    [
        ("y = Relu(nothing)", "Relu.*'nothing'"),
        ("y = Relu(x) y = Neg(x)", "Neg.*'y' is defined twice"),
        ("y = Add(x)", "Add.*1 operands"),
        ("y = Add(x, none)", "Add"),
        ("y = Cast<to = 8>(x)", "Cast.*string is not supported"),
        ("y = Softmax<axis = 3>(x)", "Softmax.*3 is out of range"),
        ("y = Softmax<axis = 1.0>(x)", "axis must hold integers"),
        ("y = LeakyRelu<alpha = 1>(x)", "alpha must hold floats"),
        ('y = Gelu<approximate = "fast">(x)', "'fast', but must be one of none, tanh"),
        ("y = Transpose<perm = [0, 0, 1]>(x)", "Transpose.*distinct"),
        ("y = Trilu(x, none)", "Trilu.*one integer, but has 0"),
        ("y = Range(none, none, none)", "Range.*one integer, but has 0"),
        ("y = Unsqueeze(x)", "axes are missing"),
        ("y = Split<axis = 2>(x, pair)", r"1 outputs, but the 2 sizes \[2, 2\]"),
        ("y = Reshape(x, x)", "Reshape.*list of integers"),
        ("y = MaxPool<kernel_shape = [2], strides = [0]>(x)", r"strides \[0\]"),
        ("y = MaxPool<kernel_shape = [2], pads = [-1, 0]>(x)", r"pads \[-1, 0\]"),
        ('y = MaxPool<kernel_shape = [2], auto_pad = "same">(x)', "auto_pad is 'same'"),
        ("y = MaxPool<kernel_shape = [5]>(x)", "size 5 does not fit.*4"),
    ],
)
def test_a_wrong_node_is_named(body, problem):
    text = f"(float[n, 2, 4] x) => (y) {{ {body} }}"
    with pytest.raises(supple.CompileError, match=problem):
        supple.compile(parse(text, none=np.zeros(0, np.int64), pair=[2, 2]))


@pytest.mark.parametrize(
    ("inputs", "problem"),
    [
        ("string[2] x", "string is not supported"),
        ("map(int64, float[2]) x", "only tensors"),
        ("float[2] x, float[3] x", "defined twice"),
    ],
)
def test_a_wrong_input_is_named(inputs, problem):
    with pytest.raises(supple.CompileError, match=f"input 'x'.*{problem}"):
        supple.compile(parse(f"({inputs}) => (y) {{ y = Identity(x) }}"))


def test_an_old_opset_is_refused():
    with pytest.raises(supple.CompileError, match="opset 6, and the oldest supported is 7"):
        supple.compile(parse("(float[n] x) => (y) { y = Neg(x) }", opset=6))


def test_any_text_may_name_a_dimension():
    names = ["a + b", "a - b", "i0", "min", "let", "7", "höhe", 'quote"\n']
    model = parse(f"(float[{', '.join('?' * len(names))}] x) => (y) {{ y = Neg(x) }}")
    for dimension, name in zip(model.graph.input[0].type.tensor_type.shape.dim, names, strict=True):
        dimension.dim_param = name
    assert_agrees(supple.compile(model), model, floats(1, 2, 3, 1, 2, 1, 2, 3))


def test_what_is_not_a_model_is_refused(tmp_path):
    (tmp_path / "page.onnx").write_text("<html>Not found</html>")
    (tmp_path / "folder.onnx").mkdir()
    for name in ["missing.onnx", "page.onnx", "folder.onnx"]:
        with pytest.raises(supple.CompileError, match=name):
            supple.compile(tmp_path / name)


def test_every_truncation_is_refused(tmp_path):
    model = small_model()
    del model.opset_import[1:]
    content, path = model.SerializeToString(), tmp_path / "cut.onnx"
    for length in range(len(content)):
        path.write_bytes(content[:length])
        with pytest.raises(supple.CompileError, match=r"cut\.onnx.*truncated"):
            supple.compile(path)


@pytest.mark.parametrize(
    "seeds", [range(400), pytest.param(range(400, 3000), marks=pytest.mark.full)], ids=str
)
def test_a_damaged_file_is_refused_or_runs(tmp_path, seeds):
    content, path = small_model().SerializeToString(), tmp_path / "damaged.onnx"
    ran = 0
    for seed in seeds:
        random = np.random.default_rng(seed)
        damaged = bytearray(content)
        for position in random.integers(len(content), size=random.integers(1, 3)):
            damaged[position] = random.integers(random.choice([4, 256]))
        path.write_bytes(damaged)
        print("seed", seed)
        try:
            supple.compile(path)(*SMALL_INPUTS)
            ran += 1
        except supple.Error as error:
            assert "internal error" not in str(error)
    assert 0 < ran < len(seeds)
