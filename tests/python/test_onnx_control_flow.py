"""ONNX's branches, loops, sequences and functions, against ONNX Runtime."""

import numpy as np
import onnx
import onnxruntime
import pytest

import supple
from onnx_models import floats, parse

CONSTANTS = {"zero": 0, "one": 1, "yes": True, "axis0": [0], "two": np.float32(2)}
MODELS = {
    "branches of different sizes": """
        c = Greater(n, one)
        y = If(c) <then_branch = a () => (r) { r = Concat<axis=0>(x, x) },
                   else_branch = b () => (r) { r = Mul(x, two) }>""",
    "a carried value that grows": """
        y = Loop(n, yes, x) <body = b (int64 i, bool c, float[a, b] v) => (bool d, w) {
          d = Identity(c) scaled = Mul(x, two) w = Concat<axis=1>(v, scaled) }>""",
    "stacks until told to stop": """
        last, y = Loop("", yes, x) <body = b (int64 i, bool c, float[a, b] v) => (bool d, w, s) {
          d = Less(i, n) w = Add(v, x) s = Neg(w) }>""",
    "stops although given no condition": """
        y = Loop("", "", x) <body = b (int64 i, bool c, float[a, b] v) => (bool d, w) {
          d = Less(i, n) w = Add(v, x) }>""",
    "nested loops": """
        y = Loop(n, "", x) <body = b (int64 i, bool c, float[a, b] v) => (bool d, w) {
          d = Identity(c)
          w = Loop(i, "", v) <body = e (int64 j, bool f, float[a, b] u) => (bool g, z) {
            g = Identity(f) z = Add(u, x) }> }>""",
    "a sequence that a loop fills": """
        empty = SequenceEmpty() count = Add(n, one)
        all = Loop(count, yes, empty) <body = b (int64 i, bool c, seq(float) s) => (bool d, t) {
          d = Identity(c) end = Unsqueeze(i, axis0) start = Sub(end, end) axis = Add(axis0, one)
          part = Slice(x, start, end, axis) t = SequenceInsert(s, part, zero) }>
        y = ConcatFromSequence<axis=1>(all)""",
    "a sequence as the result": "y = SplitToSequence<axis=1, keepdims=0>(x)",
    "split, edit and stack": """
        rows = SplitToSequence<keepdims=0>(x) extra = ReduceSum<keepdims=0>(x, axis0)
        more = SequenceInsert(rows, extra) same = SequenceInsert(more, extra, zero)
        fewer = SequenceErase(same, one) y = ConcatFromSequence<axis=1, new_axis=1>(fewer)""",
    "split unevenly and pick": """
        width = Add(n, one) parts = SplitToSequence<axis=1>(x, width)
        last = Neg(one) y = SequenceAt(parts, last)""",
    "scan backward along another axis": """
        start = ReduceSum<keepdims=0>(x, axis0) flipped = Transpose(x)
        total, y = Scan(start, flipped) <num_scan_inputs=1, scan_input_axes=[1],
          scan_input_directions=[1], scan_output_axes=[1],
          body = b (float[a] s, float[a] row) => (t, u) { t = Add(s, row) u = Mul(t, t) }>""",
}


def judge(model):
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model.SerializeToString(), options)


def assert_same(got, want):
    if isinstance(want, list):
        assert len(got) == len(want)
        for pair in zip(got, want, strict=True):
            assert_same(*pair)
    else:
        np.testing.assert_allclose(got, want, 1e-5, 1e-5, strict=True)


@pytest.mark.parametrize("name", MODELS)
def test_one_saved_variant_serves_every_call(name, tmp_path):
    model = parse(f"(float[a, b] x, int64 n) => (y) {{ {MODELS[name]} }}", **CONSTANTS)
    supple.compile(model).save(tmp_path / "m.supple")
    module, session = supple.load(tmp_path / "m.supple"), judge(model)
    for rows, columns, n in [(3, 4, 2), (1, 1, 0), (2, 19, 7), (5, 3, 1), (2, 300, 40)]:
        feed = {"x": floats(rows, columns), "n": np.array(n)}
        assert_same(module(**feed), session.run(None, feed)[0])


def test_branches_of_different_ranks_are_variants():
    model = parse(
        """(float[a, b] x) => (y) {
          shape = Shape(x) rows = Gather(shape, zero) c = Equal(rows, one)
          y = If(c) <then_branch = a () => (r) { r = Squeeze(x, axis0) },
                     else_branch = b () => (r) { r = Identity(x) }> }""",
        **CONSTANTS,
    )
    module, before = supple.compile(model), supple.stats().compilations
    assert [module(floats(n, 4)).shape for n in (3, 1, 5, 1)] == [(3, 4), (4,), (5, 4), (4,)]
    assert supple.stats().compilations == before + 1


def test_axes_that_are_an_input_wait_for_a_call():
    module = supple.compile(
        parse("(float[a, b] x, int64[1] axes) => (y) { y = ReduceSum<keepdims=0>(x, axes) }")
    )
    for axis in (0, 1, 0):
        assert_same(module(floats(3, 5), np.array([axis])), floats(3, 5).sum(axis))


def test_values_to_stack_must_keep_their_shape():
    model = parse(
        """(float[a] x, int64 n) => (y) {
          y = Loop(n, "") <body = b (int64 i, bool c) => (bool d, s) {
            d = Identity(c) end = Unsqueeze(i, axis0) s = Slice(x, axis0, end) }> }""",
        **CONSTANTS,
    )
    with pytest.raises(supple.InputError, match="cannot stack values of size 0 and 1"):
        supple.compile(model)(floats(4), np.array(3))


def test_sequences_and_optionals_as_inputs():
    module = supple.compile(
        parse("""(seq(float[n]) xs, optional(float[1]) shift) => (y) {
          joined = ConcatFromSequence<axis=0>(xs) c = OptionalHasElement(shift)
          y = If(c) <then_branch = a () => (r) { s = OptionalGetElement(shift) r = Add(joined, s) },
                     else_branch = b () => (r) { r = Identity(joined) }> }""")
    )
    parts, shift = [floats(2), floats(5), floats(1)], floats(1)
    assert_same(module(parts, shift), np.concatenate(parts) + shift)
    assert_same(module(parts[:2], None), np.concatenate(parts[:2]))
    assert_same(module(parts[1:]), np.concatenate(parts[1:]))


FUNCTIONS = """<ir_version: 10, opset_import: ["" : 21, "local" : 1]>
  model (float[n] x) => (y) { t = local.Twice<slope=0.5>(x) y = local.Leaky(t) }
  <domain: "local", opset_import: ["" : 21]>
  Leaky <slope: float = 0.25> (a) => (b) { b = LeakyRelu<alpha: float = @slope>(a) }
  <domain: "local", opset_import: ["" : 21, "local" : 1]>
  Twice <slope> (a) => (b) { t = local.%s<slope: float = @slope>(a) b = Add(t, t) }"""


def test_local_functions():
    x = floats(9)
    module = supple.compile(onnx.parser.parse_model(FUNCTIONS % "Leaky"))
    assert_same(module(x), np.where(x > 0, 2 * x, x / 4))
    with pytest.raises(supple.CompileError, match="nested more than 64 deep"):
        supple.compile(onnx.parser.parse_model(FUNCTIONS % "Twice"))


def test_nodes_in_any_order():
    module = supple.compile(parse("(float[n] x) => (y) { y = Neg(t) t = Abs(x) }"))
    assert_same(module(floats(4)), -abs(floats(4)))


@pytest.mark.parametrize(
    ("body", "message"),
    [("y = Neg(t) t = Add(x, y)", "has a cycle"), ("y = Neg(t)", "nothing gives the value 't'")],
)
def test_broken_graphs(body, message):
    with pytest.raises(supple.CompileError, match=message):
        supple.compile(parse(f"(float[n] x) => (y) {{ {body} }}"))
