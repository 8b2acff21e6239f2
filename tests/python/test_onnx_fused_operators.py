"""Attention and the com.microsoft operators, with sizes that vary, against ONNX Runtime."""

import numpy as np
import pytest
from onnx.reference import ReferenceEvaluator

import supple
from onnx_models import assert_agrees, floats
from single_operator import operator

F, INT = "float32", "int32"
X = (F, "b", "s", 32)
# The batch, the new positions and the past ones.
STEPS = [(1, 1, 0), (2, 5, 0), (3, 1, 7), (1, 4, 3)]


def check(name, inputs, feed, outputs=1, steps=STEPS, **attributes):
    model = operator(name, inputs, outputs, **attributes)
    before = supple.stats().compilations
    module = supple.compile(model)
    for step in steps:
        assert_agrees(module, model, *feed(*step))
    assert supple.stats().compilations <= before + 1


def several(count, *shape):
    return list(floats(count, *shape))


def hidden_states(count):
    return lambda b, s, _: several(count, b, s, 32)


def mask_of(kind, b, s, total):
    ends = np.maximum(total - np.arange(b), 1)
    flags = np.arange(total) < ends[:, None]
    masks = {
        "ends": ends,
        "ends and starts": np.concatenate([ends, ends // 3]),
        "keys": flags,
        "pairs": flags[:, None] & (floats(b, s, total) < 1) | (np.arange(total) == 0),
    }
    return masks[kind].astype(INT)


MASKS = {
    "ends": (INT, "b"),
    "ends and starts": (INT, "m"),
    "keys": (INT, "b", "t"),
    "pairs": (INT, "b", "s", "t"),
}


@pytest.mark.parametrize("attributes", [{}, {"is_causal": 1}, {"softcap": 2.0, "scale": 0.4}])
def test_standard_attention(attributes):
    kv, past = (F, "b", "s", 16), (F, "b", 2, "p", 8)

    def feed(b, s, p):
        return floats(b, s, 32), *several(2, b, s, 16), floats(s, s + p), *several(2, b, 2, p, 8)

    inputs = [X, kv, kv, (F, "s", "t"), past, past]
    check("Attention", inputs, feed, 3, opset=23, q_num_heads=4, kv_num_heads=2, **attributes)


@pytest.mark.parametrize("mask", MASKS)
def test_attention_with_its_projection(mask):
    def feed(b, s, p):
        return floats(b, s, 32), mask_of(mask, b, s, s + p), floats(2, b, 4, p, 8)

    inputs = [X, floats(32, 96) / 6, floats(96), MASKS[mask], (F, 2, "b", 4, "p", 8)]
    causal = int(mask in ("ends", "keys"))
    check("com.microsoft.Attention", inputs, feed, 2, num_heads=4, unidirectional=causal)


def test_attention_with_uneven_widths_and_a_bias():
    def feed(b, s, _):
        return floats(b, s, 32), floats(1, 4, s, s)

    inputs = [X, floats(32, 64) / 6, floats(64), None, None, (F, 1, 4, "s", "s")]
    widths = [16, 16, 32]
    check("com.microsoft.Attention", inputs, feed, num_heads=4, qkv_hidden_sizes=widths, scale=0.3)


@pytest.mark.parametrize("causal", [0, 1])
@pytest.mark.parametrize("mask", ["ends", "keys", "pairs"])
def test_multi_head_attention(mask, causal):
    def feed(b, s, p):
        extras = mask_of(mask, b, s, s + p), floats(b, 1, s, s + p)
        return *several(3, b, s, 32), *extras, *several(2, b, 4, p, 8)

    past = (F, "b", 4, "p", 8)
    inputs = [X, X, X, floats(96), MASKS[mask], (F, "b", 1, "s", "t"), past, past]
    check("com.microsoft.MultiHeadAttention", inputs, feed, 3, num_heads=4, unidirectional=causal)


@pytest.mark.parametrize("causal", [0, 1])
def test_cross_attention_on_cached_heads(causal):
    def feed(b, s, p):
        return floats(b, s, 32), *several(2, b, 4, p + 1, 8)

    cached = (F, "b", 4, "p", 8)
    inputs = [X, cached, cached, floats(96)]
    check("com.microsoft.MultiHeadAttention", inputs, feed, num_heads=4, unidirectional=causal)


ANGLES = [np.cos(floats(40, 8)), np.sin(floats(40, 8))]


@pytest.mark.parametrize(
    ("extras", "attributes"),
    [
        ([], {}),
        ([], {"local_window_size": 3, "scale": 0.2}),
        ([], {"softcap": 1.5, "smooth_softmax": 1}),
        (ANGLES, {"do_rotary": 1}),
        ([*ANGLES, None, None, floats(4)], {"do_rotary": 1, "rotary_interleaved": 1}),
    ],
)
@pytest.mark.parametrize("packed", [False, True])
def test_group_query_attention(packed, extras, attributes):
    def feed(b, s, p):
        qkv = [floats(b, s, 128)] if packed else [floats(b, s, 64), *several(2, b, s, 32)]
        # Rows differ in length.
        lengths = (s + p - 1 - np.arange(b)).astype(INT)
        return *qkv, *several(2, b, 2, p, 16), lengths, np.array(s + p, INT)

    qkv = [(F, "b", "s", 128), None, None] if packed else [(F, "b", "s", 64), X, X]
    past = (F, "b", 2, "p", 16)
    inputs = [*qkv, past, past, (INT, "b"), (INT,), *extras]
    name = "com.microsoft.GroupQueryAttention"
    check(name, inputs, feed, 3, num_heads=4, kv_num_heads=2, **attributes)


def test_group_query_attention_with_positions_and_a_bias():
    def feed(b, s, p):
        lengths = np.full(b, s + p - 1, INT), np.array(s + p, INT)
        extras = np.arange(b * s).reshape(b, s) * 2 + p, floats(b, 1, s, s + p)
        return *several(3, b, s, 32), *several(2, b, 2, p, 16), *lengths, *extras

    past = (F, "b", 2, "p", 16)
    inputs = [X, X, X, past, past, (INT, "b"), (INT,), *ANGLES]
    inputs += [("int64", "b", "s"), (F, "b", 1, "s", "t")]
    name = "com.microsoft.GroupQueryAttention"
    check(name, inputs, feed, 3, num_heads=2, kv_num_heads=2, do_rotary=1)


@pytest.mark.parametrize("interleaved", [0, 1])
def test_rotary_embedding(interleaved):
    def from_offset(b, s, p):
        return floats(b, s, 32), np.array([p])

    def at_positions(b, s, p):
        return floats(b, 3, s, 24), np.arange(b * s).reshape(b, s) * 2 + p

    name = "com.microsoft.RotaryEmbedding"
    check(name, [X, ("int64", 1), *ANGLES], from_offset, interleaved=interleaved)
    inputs = [(F, "b", 3, "s", 24), ("int64", "b", "s"), *ANGLES]
    check(name, inputs, at_positions, interleaved=interleaved, rotary_embedding_dim=16, num_heads=3)


@pytest.mark.parametrize(
    ("name", "inputs", "outputs"),
    [
        ("SimplifiedLayerNormalization", [X, floats(32)], 1),
        ("com.microsoft.SkipLayerNormalization", [X, X, *several(3, 32)], [1, 0, 0, 1]),
        ("com.microsoft.SkipLayerNormalization", [X, X, floats(32)], 1),
        ("com.microsoft.SkipSimplifiedLayerNormalization", [X, X, *several(2, 32)], [1, 0, 0, 1]),
        ("com.microsoft.Gelu", [X], 1),
        ("com.microsoft.FastGelu", [X], 1),
        ("com.microsoft.FastGelu", [X, floats(32)], 1),
        ("com.microsoft.BiasGelu", [X, floats(32)], 1),
        ("com.microsoft.QuickGelu", [X], 1),
    ],
)
def test_normalisations_and_activations(name, inputs, outputs):
    check(name, inputs, hidden_states(sum(each is X for each in inputs)), outputs)


def test_embedding_layer():
    def feed(b, s, _):
        ids = np.arange(b * s, dtype=INT).reshape(b, s)
        return ids, ids % 2, mask_of("keys", b, s, s)

    ids = (INT, "b", "s")
    inputs = [ids, ids, floats(20, 32), floats(9, 32), floats(2, 32), *several(2, 32), ids]
    check("com.microsoft.EmbedLayerNormalization", inputs, feed, 3)


def test_fused_matmul():
    name = "com.microsoft.FusedMatMul"
    check(name, [X, X], hidden_states(2), transB=1, alpha=0.25)
    check(name, [X, X], hidden_states(2), transA=1, transBatchA=1, transBatchB=1)


def test_what_is_not_implemented_is_refused_by_name():
    inputs = [X, floats(32, 96), floats(96)]
    with pytest.raises(supple.CompileError, match="do_rotary is not supported"):
        supple.compile(operator("com.microsoft.Attention", inputs, num_heads=4, do_rotary=1))
    inputs = [X, X, X, *[None] * 5, (INT, 1)]
    with pytest.raises(supple.CompileError, match="past_sequence_length is not supported"):
        supple.compile(operator("com.microsoft.MultiHeadAttention", inputs, num_heads=4))


@pytest.mark.parametrize(
    ("name", "inputs", "feed", "outputs", "attributes"),
    [
        (
            "LinearAttention",
            [X, X, X, (F, "b", 4, 8, 8), (F, "b", "s", 4), (F, "b", "s", 1)],
            lambda b, s: [
                *floats(3, b, s, 32) / 3,
                floats(b, 4, 8, 8),
                -abs(floats(b, s, 4)),
                floats(b, s, 1),
            ],
            3,
            {"q_num_heads": 4, "kv_num_heads": 4},
        ),
        (
            "CausalConvWithState",
            [(F, "b", 6, "s"), floats(6, 1, 3), floats(6), (F, "b", 6, 4)],
            lambda b, s: [floats(b, 6, s), floats(b, 6, 4)],
            2,
            {"dilation": 2, "activation": "silu"},
        ),
        (
            "GroupedMatMul",
            [(F, "s", 8), floats(5, 8, 3), ("int64", "s", "b"), floats(5, 3)],
            lambda b, s: [floats(s, 8), np.arange(s * b).reshape(s, b) * 3 % 5],
            1,
            {},
        ),
    ],
)
def test_newest_operators_at_several_sizes(name, inputs, feed, outputs, attributes):
    model = operator(name, inputs, outputs, 29, **attributes)
    module, judge = supple.compile(model), ReferenceEvaluator(model)
    for step in [(1, 1), (2, 0), (3, 9)]:
        arrays = feed(*step)
        named = {each.name: x for each, x in zip(model.graph.input, arrays, strict=True)}
        results = module(*arrays) if outputs > 1 else [module(*arrays)]
        for got, want in zip(results, judge.run(None, named), strict=True):
            np.testing.assert_allclose(got, want, 1e-5, 1e-5, strict=True)
