"""ONNX models at many shapes, judged by ONNX Runtime."""

import itertools

import numpy as np
import onnx
import pytest

import supple
from onnx_models import assert_agrees, floats, parse

END = np.iinfo(np.int64).max
LISTS = {"zero": [0], "one": [1], "two": [2], "last": [-1], "back": [-2], "end": [END]}
LISTS |= {"start": [-END - 1], "first": 0, "second": 1}

# Each computes y from x: float[a, b, 4].
AT_ANY_SIZE = {
    "elementwise": "t = Tanh(x) u = Mul(t, x) y = Softplus(u)",
    "softmax": "y = Softmax<axis = 1>(x)",
    "log_softmax": "y = LogSoftmax<axis = 1>(x)",
    "layer_norm": "y = LayerNormalization(x, row, row)",
    "sum": "y = ReduceSum<keepdims = 0>(x, one)",
    "max": "y = ReduceMax(x, zero)",
    "matmul": "y = MatMul(x, weights)",
    "gram": "t = Transpose<perm = [0, 2, 1]>(x) y = MatMul(x, t)",
    "attention": """t = Transpose<perm = [0, 2, 1]>(x) s = MatMul(x, t)
        c = Constant<value_float = -2.0>() d = Div(s, c) p = Softmax(d) y = MatMul(p, x)""",
    "flatten": "y = Flatten<axis = 2>(x)",
    "concat": "t = Neg(x) y = Concat<axis = 1>(x, t, x)",
    "tail": "y = Slice(x, one, end, one)",
    "last_two": "y = Slice(x, back, end, zero)",
    "every_other": "y = Slice(x, zero, last, one, two)",
    "reversed": "y = Slice(x, last, start, one, last)",
    "pad": "p = Constant<value_ints = [1, 0, 2, 0, 3, -1]>() y = Pad(x, p)",
    "tile": "r = Constant<value_ints = [2, 3, 1]>() y = Tile(x, r)",
    "triangle": "y = Trilu(x, second)",
    "split_heads": """s = Shape<end = 2>(x) h = Concat<axis = 0>(s, two, two)
        r = Reshape<allowzero = 1>(x, h) y = Transpose<perm = [0, 2, 1, 3]>(r)""",
    "positions": "s = Shape(x) n = Gather(s, second) y = Range(first, n, second)",
    "ones": "s = Shape(x) t = Add(s, one) y = ConstantOfShape<value = int32[1] {1}>(t)",
    "expand": "s = Shape(x) y = Expand(row, s)",
}


@pytest.mark.parametrize("name", AT_ANY_SIZE)
def test_one_compilation_runs_every_size(name):
    text = f"(float[a, b, 4] x) => (y) {{ {AT_ANY_SIZE[name]} }}"
    model = parse(text, row=floats(4), weights=floats(4, 5), **LISTS)
    before = supple.stats().compilations
    module = supple.compile(model)
    for a, b in itertools.product([0, 1, 3], [0, 1, 2, 19]):
        assert_agrees(module, model, floats(a, b, 4))
    assert supple.stats().compilations == before + 1


@pytest.mark.parametrize(
    "node",
    [
        "Conv<pads = [1, 0, 1, 2], strides = [2, 1]>(x, filters)",
        'Conv<auto_pad = "SAME_LOWER", strides = [2, 3]>(x, filters)',
        "Conv<group = 3, pads = [2, 2, 2, 2], dilations = [2, 2]>(x, depthwise)",
        "MaxPool<kernel_shape = [3, 2], strides = [2, 2], pads = [1, 1, 1, 0], ceil_mode = 1>(x)",
        'MaxPool<kernel_shape = [3, 3], strides = [2, 2], auto_pad = "SAME_UPPER">(x)',
        "AveragePool<kernel_shape = [3, 3], strides = [2, 2], pads = [1, 1, 1, 1]>(x)",
        "GlobalAveragePool(x)",
        'Pad<mode = "edge">(x, pads)',
    ],
)
def test_images_of_every_size(node):
    model = parse(
        f"(float[n, 3, h, w] x) => (y) {{ y = {node} }}",
        filters=floats(5, 3, 3, 3),
        depthwise=floats(3, 1, 3, 3),
        pads=[0, 0, 1, 0, 0, 0, 1, 1],
    )
    module = supple.compile(model)
    for n, h, w in [(1, 1, 1), (2, 2, 7), (1, 9, 4), (0, 5, 5)]:
        assert_agrees(module, model, floats(n, 3, h, w))


@pytest.mark.parametrize("mode", ["edge", "reflect", "wrap"])
def test_padding_crops_before_it_copies(mode):
    model = parse(f'(float[n] x, int64[2] pads) => (y) {{ y = Pad<mode = "{mode}">(x, pads) }}')
    module = supple.compile(model)
    for pads in [(-1, 2), (2, -2), (-1, -1), (0, 0)]:
        assert_agrees(module, model, floats(5), np.array(pads))


def test_a_later_node_may_fix_the_size_of_a_slice():
    text = "(float[1, c, 5] x) => (y) { t = Slice(x, one, end, one, three) y = Conv(t, w) }"
    model = parse(text, w=floats(2, 2, 1), three=[3], **LISTS)
    module = supple.compile(model)
    for channels in [5, 7]:
        assert_agrees(module, model, floats(1, channels, 5))
    with pytest.raises(supple.InputError, match=r"Conv.*2 channels"):
        module(floats(1, 8, 5))


def test_gemm_ignores_a_bias_whose_beta_is_zero():
    model = parse(
        "(float[n, 2] a, float[2] c) => (y) { y = Gemm<beta = 0.0>(a, b, c) }", b=floats(2, 2)
    )
    assert_agrees(supple.compile(model), model, floats(3, 2), np.full(2, np.nan, np.float32))


def test_an_exponent_keeps_its_precision():
    module = supple.compile(parse("(float16[n] x, float[n] e) => (y) { y = Pow(x, e) }"))
    x, e = np.array([-1, 2], np.float16), np.array([2049, 15.003], np.float32)
    np.testing.assert_array_equal(module(x, e), (x.astype(np.float64) ** e).astype(np.float16))


def test_unnamed_sizes_broadcast_whichever_is_one():
    model = parse("(float[?, ?] x, float[?, ?] z) => (y) { y = Sub(x, z) }")
    before = supple.stats().compilations
    module = supple.compile(model)
    pairs = [(3, 3), (1, 3), (3, 1), (1, 1), (0, 1), (1, 0), (0, 0)]
    for (a, b), (c, d) in itertools.product(pairs, pairs):
        assert_agrees(module, model, floats(a, c), floats(b, d) + 1)
    assert supple.stats().compilations == before + 1
    with pytest.raises(supple.InputError, match=r"Sub.*\[2, 3\] and \[4, 3\]"):
        module(floats(2, 3), floats(4, 3))


def test_dimensions_that_share_a_name_but_not_a_size(tmp_path):
    model = parse("(float[n] x, float[n] z) => (y) { y = Concat<axis = 0>(x, z) }")
    module = supple.compile(model)
    module.save(tmp_path / "trusting.supple")
    before = supple.stats().compilations
    for sizes in [(2, 2), (2, 3), (0, 1), (4, 4)]:
        assert_agrees(module, model, *map(floats, sizes))
    assert supple.stats().compilations == before + 1

    module.save(tmp_path / "both.supple")
    assert_agrees(supple.load(tmp_path / "both.supple"), model, floats(2), floats(3))
    with pytest.raises(supple.InputError, match=r"named 'n' have the sizes 2 and 3.*again"):
        supple.load(tmp_path / "trusting.supple")(floats(2), floats(3))


@pytest.mark.parametrize(
    ("node", "lists", "bad"),
    [
        ("Reshape(x, s)", [(6, 2), (-1, 4), (0, -1), (1, 12)], (5, -1)),
        ("Expand(x, s)", [(1, 1), (2, 6)], (3, 6)),
        ("Tile(x, s)", [(1, 1), (2, 3), (0, 2)], (-1, 1)),
        ("ConstantOfShape(s)", [(0, 3), (2, 1)], (2, -3)),
        ("Pad(x, s, , one)", [(0, 0), (2, -1)], (-4, -3)),
    ],
)
def test_shapes_read_from_data(node, lists, bad):
    model = parse(f"(float[a, b] x, int64[2] s) => (y) {{ y = {node} }}", one=[1])
    module = supple.compile(model)
    with pytest.raises(supple.InputError, match=node.split("(")[0]):
        module(floats(2, 6), np.array(bad))
    for sizes in lists:
        assert_agrees(module, model, floats(2, 6), np.array(sizes))


@pytest.mark.parametrize("step", [1, 2, -1, -3, END, -END])
def test_slice_bounds_read_from_data(step):
    text = "(float[n] x, int64[1] i, int64[1] j) => (y) { y = Slice(x, i, j, zero, step) }"
    model = parse(text, zero=[0], step=[step])
    module = supple.compile(model)
    bounds = [-END - 1, -9, -2, 0, 1, 5, END - 1]
    for start, end in itertools.product([*bounds, END], bounds):
        assert_agrees(module, model, floats(5), np.array([start]), np.array([end]))


def test_a_size_too_large_for_memory_is_refused():
    text = "(float[1] x) => (y) { c = ConstantOfShape(s) t = Exp(c) y = Concat<axis = 0>(t, x) }"
    module = supple.compile(parse(text, s=[1 << 50]))
    with pytest.raises(supple.InputError, match="memory"):
        module(floats(1))


def test_gather_keeps_its_fixed_sizes_and_checks_its_indices():
    text = """(int64[35, 1] ids, float[2, 1, 20] unused, float[3000, 20] table) => (rows)
        { rows = Gather(table, ids) }"""
    module = supple.compile(parse(text))
    assert module.signature.endswith("f32[35, 1, 20]")
    ids, table = np.arange(-17, 18).reshape(35, 1) * 176, floats(3000, 20)
    np.testing.assert_array_equal(module(ids, floats(2, 1, 20), table), table[ids])
    for bad in [3000, -3001, END, -END - 1]:
        ids[7] = bad
        with pytest.raises(supple.InputError, match=f"Gather.*index {bad} is out of range.*3000"):
            module(ids, floats(2, 1, 20), table)


def test_gather_with_no_indices():
    model = parse("(float[r, 2] table, int32[n] ids) => (y) { y = Gather(table, ids) }")
    module = supple.compile(model)
    for rows in [0, 3]:
        assert_agrees(module, model, floats(rows, 2), np.zeros(0, np.int32))
    with pytest.raises(supple.InputError, match="Gather"):
        module(floats(0, 2), np.zeros(1, np.int32))


def test_a_model_is_a_proto_a_str_or_a_path(tmp_path):
    model = parse("(float[n, 4] x) => (y) { y = MatMul(x, w) }", w=floats(4, 3))
    path = tmp_path / "naïve model.onnx"
    onnx.save(model, path)
    for source in [model, str(path), path]:
        module = supple.compile(source)
        assert module.signature == "(x: f32[n, 4]) -> f32[n, 3]"
        assert_agrees(module, model, floats(2, 4))


def test_inputs_go_by_position_or_by_name():
    module = supple.compile(parse('(float[n] x, float[n] "z:0") => (y, x) { y = Sub(x, "z:0") }'))
    x, z = floats(3), floats(3) * 3
    for results in [module(x, z), module(x, **{"z:0": z}), module(**{"z:0": z, "x": x})]:
        np.testing.assert_array_equal(results, (x - z, x))
        assert not np.shares_memory(results[1], x)
    for args, kwargs in [((x,), {}), ((x, z, z), {}), ((x,), {"w": z}), ((x, z), {"x": x})]:
        with pytest.raises(supple.InputError):
            module(*args, **kwargs)


@pytest.mark.parametrize(
    ("x", "problem"),
    [
        (floats(4), r"\[4\]|rank"),
        (floats(2, 5), "5"),
        (np.zeros((2, 4)), "f64|float64"),
        (np.zeros((2, 4), np.complex64), "complex64"),
    ],
)
def test_a_wrong_input_is_named(x, problem):
    with pytest.raises(supple.InputError, match=problem):
        supple.compile(parse("(float[n, 4] x) => (y) { y = Relu(x) }"))(x)
