"""Quantised operators, and the types that are narrower than any arithmetic."""

import re

import ml_dtypes
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx.reference import ReferenceEvaluator
from onnx.reference.ops.op_dequantize_packed import GGUF_BLOCK_SIZES, GGUF_FORMATS

import supple
from onnx_models import assert_agrees, floats
from single_operator import integers, operator, type_code

FLOAT8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"]
SMALL_FLOATS = ["float6_e2m3fn", "float6_e3m2fn", "float4_e2m1fn"]
SMALL_INTEGERS = ["int4", "uint4", "int2", "uint2"]


def every_value(name):
    limits = ml_dtypes.iinfo if name in SMALL_INTEGERS else ml_dtypes.finfo
    return np.arange(2 ** limits(np.dtype(name)).bits).astype(np.uint8).view(name)


def assert_same_floats(got, want):
    assert got.dtype == want.dtype
    got, want = got.astype(np.float64), want.astype(np.float64)
    np.testing.assert_array_equal(got, want)
    np.testing.assert_array_equal(*(np.signbit(x[~np.isnan(x)]) for x in (got, want)))


def reference(model, *inputs):
    feed = {declared.name: x for declared, x in zip(model.graph.input, inputs, strict=True)}
    with np.errstate(all="ignore"):
        return ReferenceEvaluator(model).run(None, feed)[0]


@pytest.mark.parametrize("name", FLOAT8 + SMALL_FLOATS + SMALL_INTEGERS)
def test_every_code_is_decoded(name):
    x = every_value(name)
    module = supple.compile(operator("Cast", [(name, "n")], to=onnx.TensorProto.FLOAT))
    assert_same_floats(module(x[::-1]), x[::-1].astype(np.float32))
    # Files pack them, and an odd count leaves part of a byte.
    stored = supple.compile(operator("Concat", [x[1:], (name, "n")], axis=0))
    assert_same_floats(stored(x), np.concatenate([x[1:], x]))


@pytest.mark.parametrize("saturate", [0, 1])
@pytest.mark.parametrize("name", FLOAT8 + SMALL_FLOATS)
def test_floats_round_at_every_tie(name, saturate):
    levels = every_value(name).astype(np.float64)
    levels = np.unique(levels[np.isfinite(levels)])
    ties = (levels[1:] + levels[:-1]) / 2
    special = [np.inf, -np.inf, 3e38, -0.0, 1e-44, -1e-44] + [np.nan] * (name in FLOAT8)
    x = np.concatenate([levels, ties, levels[-1] * np.linspace(1, 1.9, 57), special])
    x = x.astype(np.float32)
    x = np.concatenate([x, np.nextafter(x, np.float32(np.inf)), np.nextafter(x, np.float32(0))])
    for mode in ["up", "down", "nearest"] if "e8m0" in name else ["up"]:
        model = operator(
            "Cast", [("float32", "n")], to=type_code(name), saturate=saturate, round_mode=mode
        )
        assert_same_floats(supple.compile(model)(x), reference(model, x))


def test_narrow_types_take_no_arithmetic():
    x = ("float8_e5m2", 3)
    for name, inputs in [("Add", [x, x]), ("Equal", [x, x]), ("ReduceMax", [x]), ("Neg", [x])]:
        with pytest.raises(supple.CompileError, match="f8e5m2"):
            supple.compile(operator(name, inputs))


def test_arrays_of_bfloat16_and_tensors_of_float8():
    x = floats(5).astype(ml_dtypes.bfloat16)
    assert_same_floats(supple.compile(operator("Neg", [("bfloat16", "n")]))(x), -x)
    model = operator("Cast", [("float8_e4m3fn", "n")], to=type_code("float8_e5m2"))
    tensor = torch.tensor(floats(9)).to(torch.float8_e4m3fn)
    result = supple.compile(model)(tensor)
    assert result.dtype == torch.float8_e5m2
    assert torch.equal(result.float(), tensor.float().to(torch.float8_e5m2).float())


@pytest.mark.parametrize("depth", [1, 259, 1536, "k"])
@pytest.mark.parametrize("dtype", ["int8", "uint8"])
def test_integer_products_are_exact(depth, dtype):
    zero = np.array(-128 if dtype == "int8" else 0, dtype)
    inputs = [("uint8", "b", "m", depth), (dtype, depth, 19), ("uint8",), zero]
    module = supple.compile(operator("MatMulInteger", inputs))
    for k in [0, 3, 258, 2001] if depth == "k" else [depth]:
        # Large elements of one sign take the sums far past what float32 holds.
        a, b = integers("uint8", 2, 7, k) | 0xF0, integers(dtype, k, 19) | 0x70
        want = (a.astype(np.int32) - 1) @ (b.astype(np.int32) - zero)
        np.testing.assert_array_equal(module(a, b, np.array(1, np.uint8)), want, strict=True)


@pytest.mark.parametrize(("window", "groups"), [(3, 1), (3, 2), (3, 64), (1, 1), (17, 32)])
def test_integer_convolutions_are_exact(window, groups):
    weights = integers("uint8", 64, 64 // groups, window, window) | 0xC0
    inputs = [("uint8", "n", 64, "h", "w"), weights, np.uint8(3), np.uint8(1)]
    model = operator("ConvInteger", inputs, group=groups, pads=[window // 2] * 4)
    module = supple.compile(model)
    for shape in [(1, 64, 24, 24), (2, 64, 1, 5)]:
        x = integers("uint8", *shape) | 0xC0
        operands = torch.tensor(x).double() - 3, torch.tensor(weights).double() - 1
        want = torch.conv2d(*operands, padding=window // 2, groups=groups).int().numpy()
        np.testing.assert_array_equal(module(x), want, strict=True)


def test_quantised_convolution_with_a_scale_for_each_channel():
    scales, zeros = 2.0 ** -np.arange(5, 11, dtype=np.float32), np.zeros(6, np.uint8) + 120
    inputs = [("uint8", "n", 4, "h", "w"), np.float32(0.5), np.uint8(130)]
    inputs += [integers("uint8", 6, 4, 3, 3), scales, zeros, np.float32(2), np.uint8(99)]
    model = operator("QLinearConv", [*inputs, np.arange(6, dtype=np.int32) * 500], strides=[2, 1])
    assert_agrees(supple.compile(model), model, integers("uint8", 2, 4, 9, 6))


def test_fused_products_that_give_floats():
    weights, zeros = integers("uint8", 300, 9), integers("uint8", 9)
    scales, bias = abs(floats(9)) / 999, floats(9)
    inputs = [("float32", "b", "m", 300), weights, scales, zeros, bias]
    model = operator("com.microsoft.DynamicQuantizeMatMul", inputs)
    assert_agrees(supple.compile(model), model, floats(2, 5, 300))
    inputs = [("uint8", "m", 300), weights, np.float32(0.02), scales, np.uint8(99), zeros, bias]
    model = operator("com.microsoft.MatMulIntegerToFloat", inputs)
    assert_agrees(supple.compile(model), model, integers("uint8", 4, 300))


def test_dynamic_quantisation():
    model = operator("DynamicQuantizeLinear", [("float32", "m", "n")], 3)
    module = supple.compile(model)
    for x in [floats(70, 301), abs(floats(1, 3)), -abs(floats(2, 2)), floats(3, 3) * 0]:
        assert_agrees(module, model, x)


@pytest.mark.parametrize(
    ("bits", "zero"), [(4, "none"), (4, "packed"), (4, "float"), (8, "none"), (8, "packed")]
)
def test_matmul_of_packed_weights(bits, zero):
    zeros = {"packed": integers("uint8", 10, (3 * bits + 7) // 8), "float": floats(10, 3) + 8}
    weights = integers("uint8", 10, 3, 4 * bits)
    inputs = [("float32", "b", "m", 80), weights, floats(10, 3) / 99, zeros.get(zero)]
    model = operator(
        "com.microsoft.MatMulNBits",
        [*inputs, None, floats(10)],
        K=80,
        N=10,
        bits=bits,
        block_size=32,
    )
    module = supple.compile(model)
    for shape in [(1, 1, 80), (2, 9, 80)]:
        assert_agrees(module, model, floats(*shape))


# Those left out are not implemented. Most need GGML's codebooks.
@pytest.mark.parametrize("name", [n for n in GGUF_FORMATS if not re.search("iq[123]|tq1|nvfp4", n)])
def test_block_formats(name):
    elements, size = GGUF_BLOCK_SIZES[GGUF_FORMATS[name]]
    inputs, shape = [("uint8", 40 * size)], [20, 2 * elements]
    model = operator("DequantizePacked", inputs, opset=29, format=name, shape=shape)
    x = integers("uint8", 40 * size)
    np.testing.assert_array_equal(supple.compile(model)(x), reference(model, x), strict=True)


def test_codes_that_do_not_fit_are_refused():
    module = supple.compile(operator("Pack", [("uint8", "n")], opset=29, bits=3))
    assert module(np.arange(8, dtype=np.uint8)).tolist() == [136, 198, 250]
    with pytest.raises(supple.Error, match="the code 8 must be less than 8"):
        module(np.arange(9, dtype=np.uint8))


@pytest.mark.full
def test_quantised_minilm():
    from huggingface_hub import hf_hub_download

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    # Without this, its products of u8 and i8 saturate on processors that lack VNNI.
    options.add_session_config_entry("session.x64quantprecision", "1")
    plain = onnxruntime.InferenceSession(path, options)
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    fused = onnxruntime.InferenceSession(path, options)
    before = supple.stats().compilations
    module = supple.compile(path)
    ours, theirs = [], []
    for shape in [(1, 1), (1, 2), (1, 5), (1, 12), (3, 20), (2, 64), (1, 128)]:
        ids = np.random.default_rng(shape).integers(1000, 20000, shape)
        feed = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        want = plain.run(None, feed)[0]
        for errors, got in [(ours, module(**feed)), (theirs, fused.run(None, feed)[0])]:
            errors.append(np.linalg.norm(got - want) / np.linalg.norm(want))
        print(f"{shape}: {ours[-1]:.1e}; ONNX Runtime's fused from its plain, {theirs[-1]:.1e}")
    # One flipped rounding spreads through the later layers. Where none flips, the results agree.
    assert min(ours) < 1e-6
    assert max(ours) < 2 * max(theirs)
    assert supple.stats().compilations == before + 1
