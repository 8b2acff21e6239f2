"""ONNX's own tests of operators: each gives its result, or is refused for a known reason."""

import functools
import re
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

import supple
from supple import onnx_backend

# Any other refusal is a failure.
KNOWN_LIMITS = re.compile(
    "the element type string is not supported"
    r"|these operators are not supported:\s+(ImageDecoder|RegexFullMatch|String\w+"
    r"|ai\.onnx\.ml\.(LabelEncoder|TreeEnsemble)) at .*$"
)
# Their stored outputs are draws that no seed in the model determines.
UNSEEDED = re.compile("test_bernoulli")


@functools.cache
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The reference results overflow on purpose.
        return load_model_tests(kind="node")


def is_single(case):
    """As opposed to the same case with its operator spelled out in others."""
    return "_expanded" not in case.name


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def with_symbolic_inputs(model):
    """Gives every dimension of every input a name of its own."""
    result = onnx.ModelProto()
    result.CopyFrom(model)
    for position, declared in enumerate(result.graph.input):
        for axis, dimension in enumerate(declared.type.tensor_type.shape.dim):
            dimension.dim_param = f"input{position}_{axis}"
    return result


class Softmax(OpRun):
    """Rounds once. The reference's own rounds to float16 after each of its steps."""

    def _run(self, x, axis=None):
        weights = np.exp(x.astype(np.float64) - x.max(axis, keepdims=True))
        return ((weights / weights.sum(axis, keepdims=True)).astype(x.dtype),)


def corrected_outputs(case, feed):
    """For the few cases whose stored outputs are not what their graph computes."""
    if re.search("logsoftmax_small_log_probability.*_expanded", case.name):
        # They hold the exact result, which these spelled-out steps round away.
        return ReferenceEvaluator(case.model).run(None, feed)
    if case.name == "test_attention_4d_causal_fp16_expanded":
        return ReferenceEvaluator(case.model, new_ops=[Softmax]).run(None, feed)
    if case.name.endswith("dilations_large_count_include_pad_is_1_ceil_mode_is_True"):
        # They count what overhangs the padding, unlike PyTorch and ONNX Runtime.
        return onnxruntime.InferenceSession(case.model.SerializeToString()).run(None, feed)
    if case.name in ("test_dft_inverse", "test_dft_inverse_opset19"):
        # They hold the rounding errors of NumPy's float32 transform where the result is exactly 0.
        exact = np.fft.ifft(feed["x"].astype(np.float64) @ [1, 1j], axis=1)
        return [np.stack([exact.real, exact.imag], -1).astype(np.float32)]
    return None


def leaves(outputs):
    """With each sequence as its length and its items, since ONNX cannot compare scalars in one."""
    for value in outputs:
        if isinstance(value, list):
            yield np.array(len(value))
            yield from leaves(value)
        else:
            yield np.asarray(as_array(value))


def check(case, model):
    prepared = onnx_backend.prepare(model)
    for given, stored in case.data_sets:
        inputs = [as_array(value) for value in given]
        results = list(leaves(prepared.run(inputs)))
        feed = dict(zip([each.name for each in model.graph.input], inputs, strict=False))
        expected = list(leaves(corrected_outputs(case, feed) or stored))
        assert [(x.dtype, x.shape) for x in results] == [(x.dtype, x.shape) for x in expected]
        if UNSEEDED.match(case.name):
            assert np.isin(results[0], [0, 1]).all()
        else:
            Runner.assert_similar_outputs(expected, results, case.rtol, case.atol)


def passing(chosen, form=lambda model: model):
    """The names of the cases that give their stored outputs."""
    passed = set()
    for case in chosen:
        try:
            check(case, form(case.model))
        except supple.Error as error:
            assert KNOWN_LIMITS.search(str(error)), f"{case.name}: {error}"
            continue
        except Exception as error:
            raise AssertionError(f"{case.name} failed") from error
        if not UNSEEDED.match(case.name):
            passed.add(case.name)
    return passed


def test_single_operators():
    chosen = list(filter(is_single, cases()))
    assert len(passing(chosen)) >= 0.95 * len(chosen)


@pytest.mark.full
@pytest.mark.parametrize(
    "form", [lambda model: model, with_symbolic_inputs], ids=["fixed", "symbolic"]
)
def test_all_cases(form):
    assert len(passing(cases(), form)) >= 0.95 * len(cases())
