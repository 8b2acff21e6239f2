"""What ONNX's node tests leave out, judged by ONNX Runtime at several sizes."""

import itertools

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import supple

RANDOM = np.random.default_rng(0)


def floats(*shape):
    return RANDOM.standard_normal(shape).astype(np.float32)


def f32(*values):
    return np.array(values, np.float32)


def model_of(operator, feed, constants=None, inputs=None, outputs=1, opset=22, **attributes):
    """One node. The sizes of what is fed are all symbolic."""
    constants = constants or {}
    names = [f"y{i}" for i in range(outputs)]
    declared = [
        helper.make_tensor_value_info(
            name, helper.np_dtype_to_tensor_dtype(x.dtype), [None] * x.ndim
        )
        for name, x in feed.items()
    ]
    graph = helper.make_graph(
        [helper.make_node(operator, inputs or [*feed, *constants], names, **attributes)],
        operator,
        declared,
        [onnx.ValueInfoProto(name=name) for name in names],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items()],
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=10)
    return model.SerializeToString()


def agrees(operator, feeds, *args, **options):
    model = model_of(operator, feeds[0], *args, **options)
    ours, theirs = supple.InferenceSession(model), onnxruntime.InferenceSession(model)
    for feed in feeds:
        for result, wanted in zip(ours.run(None, feed), theirs.run(None, feed), strict=True):
            np.testing.assert_allclose(result, wanted, rtol=1e-4, atol=2e-5, strict=True)


def images(channels=3):
    return [{"x": floats(n, channels, h, w)} for n, h, w in [(1, 10, 7), (2, 5, 20), (1, 3, 3)]]


@pytest.mark.parametrize(
    ("mode", "coordinates"),
    list(
        itertools.product(
            ["nearest", "linear", "cubic"],
            ["half_pixel", "asymmetric", "pytorch_half_pixel", "align_corners"],
        )
    ),
)
def test_resize_by_scales(mode, coordinates):
    scales = {"scales": f32(1, 1, 0.7, 2)}
    options = {"mode": mode, "coordinate_transformation_mode": coordinates}
    agrees("Resize", images(), scales, ["x", "", "scales"], **options)


@pytest.mark.parametrize("operator", ["Upsample", "Resize"])
@pytest.mark.parametrize("mode", ["nearest", "linear"])
def test_resize_in_old_opsets(operator, mode):
    opset, scale = (9, 1.5) if operator == "Upsample" else (10, 0.6)
    agrees(operator, images(), {"scales": f32(1, 1, scale, 2)}, opset=opset, mode=mode)


def test_upsample_by_an_attribute():
    agrees("Upsample", images(), opset=7, scales=[1.0, 1.0, 2.0, 3.0])


@pytest.mark.parametrize(("batch", "classes"), [(1, 1), (2, 3)])
@pytest.mark.parametrize("most", [4, 2**63 - 1])
def test_non_max_suppression(batch, classes, most):
    feeds = [
        {"boxes": floats(batch, n, 4), "scores": floats(batch, classes, n)} for n in (200, 1, 0)
    ]
    agrees("NonMaxSuppression", feeds, {"most": [most], "iou": f32(0.3), "least": f32(-0.5)})


@pytest.mark.parametrize(
    ("operator", "gates", "options"),
    [
        ("RNN", 1, {"activations": ["LeakyRelu", "Softsign"], "activation_alpha": [0.3]}),
        ("GRU", 3, {"linear_before_reset": 0, "clip": 0.8}),
        ("GRU", 3, {"linear_before_reset": 1}),
        ("LSTM", 4, {"clip": 0.8}),
        ("LSTM", 4, {"input_forget": 1}),
    ],
)
def test_recurrent_layers_with_lengths(operator, gates, options):
    weights = {"w": floats(2, gates * 5, 3), "r": floats(2, gates * 5, 5) / 2}
    weights["b"] = floats(2, gates * 10)
    inputs = ["x", "w", "r", "b", "lengths", "h"]
    if operator == "LSTM":
        weights["p"] = floats(2, 15)
        inputs += ["h", "p"]
    feeds = [
        {"x": floats(max(n), len(n), 3), "lengths": np.int32(n), "h": floats(2, len(n), 5)}
        for n in ([4, 1, 6], [1])
    ]
    options = options | {"direction": "bidirectional", "hidden_size": 5}
    agrees(operator, feeds, weights, inputs, outputs=3 if operator == "LSTM" else 2, **options)


def test_pooling_regions():
    boxes = f32([0, 1, 2, 14, 9], [1, -4, 3, 5, 40], [1, 50, 50, 60, 60], [0, 3, 3, 3, 3])
    feeds = [{"x": floats(2, 3, 9, 11), "boxes": boxes[:n]} for n in (4, 1)]
    agrees("MaxRoiPool", feeds, opset=13, pooled_shape=[2, 3], spatial_scale=0.5)


@pytest.mark.parametrize("order", [0, 1])
def test_positions_of_maxima(order):
    options = {"kernel_shape": [2, 3], "strides": [2, 1], "pads": [1, 0, 0, 1]}
    agrees("MaxPool", images(), outputs=2, storage_order=order, **options)


@pytest.mark.parametrize("padding", ["SAME_UPPER", "SAME_LOWER", "VALID"])
def test_transposed_convolution(padding):
    options = {"auto_pad": padding, "strides": [2, 3], "group": 2}
    agrees("ConvTranspose", images(4), {"w": floats(4, 3, 3, 4), "b": floats(6)}, **options)


def test_batch_statistics_for_each_element():
    statistics = {name: np.abs(floats(3, 4)) for name in "sbmv"}
    agrees("BatchNormalization", [{"x": floats(2, 3, 4)}], statistics, opset=7, spatial=0)


def test_squeezing_whatever_has_size_one():
    agrees("Squeeze", images())


def draw(operator, x, **attributes):
    session = supple.InferenceSession(model_of(operator, {"x": x}, **attributes))
    return [session.run(None, {"x": x})[0] for _ in range(2)]


@pytest.mark.parametrize("seed", [{}, {"seed": 3.0}])
@pytest.mark.parametrize(
    ("operator", "x", "attributes", "mean", "deviation"),
    [
        ("RandomNormalLike", np.zeros(40000), {"mean": 2.0, "scale": 0.5}, 2, 0.5),
        ("RandomUniformLike", np.zeros(40000), {"low": -1.0, "high": 2.0}, 0.5, 0.75**0.5),
        ("Bernoulli", np.full(40000, 0.2), {}, 0.2, 0.4),
        ("Multinomial", np.log([[2, 1e-30, 8]]), {"sample_size": 40000}, 1.6, 0.8),
    ],
)
def test_distributions(operator, x, attributes, mean, deviation, seed):
    first, second = draw(operator, x.astype(np.float32), **attributes, **seed)
    # The margin is over six standard errors.
    assert (first.mean(), first.std()) == pytest.approx((mean, deviation), abs=0.03)
    assert np.array_equal(first, second) == bool(seed)


@pytest.mark.parametrize("count", [0, 1, 312, 1000])
def test_a_seed_gives_numpys_numbers(count):
    result, _ = draw("RandomUniformLike", np.zeros(count), seed=7.0)
    np.testing.assert_array_equal(result, np.random.RandomState(7).rand(count))
