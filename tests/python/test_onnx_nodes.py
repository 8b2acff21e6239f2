"""ONNX's own tests of single operators: each gives the expected result, or is refused."""

import functools
import re
import warnings

import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from onnx.backend.test.loader import load_model_tests
from onnx.backend.test.runner import Runner
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun

import supple
from supple import _core

OPERATORS = frozenset(_core.onnx_operators())
BFLOAT16 = onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16)

# Any other refusal is a failure.
KNOWN_LIMITS = re.compile(
    "the element type .* is not supported|only tensors are supported|training mode"
    "|MaxPool.*its output 1"
)


@functools.cache
def cases():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # The reference results overflow on purpose.
        loaded = load_model_tests(kind="node")
    chosen = [case for case in loaded if operators_of(case) <= OPERATORS]
    for case in chosen:
        # A case has the opset in which its operator last changed, which for Not is the first.
        for opset in case.model.opset_import:
            if not opset.domain:
                opset.version = max(opset.version, 7)
    return chosen


def operators_of(case):
    return {f"{n.domain}.{n.op_type}" if n.domain else n.op_type for n in case.model.graph.node}


def as_array(value):
    return onnx.numpy_helper.to_array(value) if isinstance(value, onnx.TensorProto) else value


def with_fixed_lists(model, inputs):
    """Makes initializers of the short integer inputs, such as axes, as exporters write them."""
    fixed = onnx.ModelProto()
    fixed.CopyFrom(model)
    left = []
    for position, (declared, value) in enumerate(zip(model.graph.input, inputs, strict=True)):
        is_list = isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "i"
        if position > 0 and is_list and value.ndim <= 1:
            tensor = onnx.numpy_helper.from_array(np.asarray(value), declared.name)
            fixed.graph.initializer.append(tensor)
        else:
            left.append(value)
    return fixed, left


class Softmax(OpRun):
    """Rounds once. The reference's own rounds to float16 after each of its steps."""

    def _run(self, x, axis=None):
        weights = np.exp(x.astype(np.float64) - x.max(axis, keepdims=True))
        return ((weights / weights.sum(axis, keepdims=True)).astype(x.dtype),)


def expected_outputs(case, inputs):
    """The stored outputs, but for the few that are not what the case's graph computes."""
    feed = {declared.name: x for declared, x in zip(case.model.graph.input, inputs, strict=True)}
    if re.search("logsoftmax_small_log_probability.*_expanded", case.name):
        # They hold the exact result, which these spelled-out steps round away.
        return ReferenceEvaluator(case.model).run(None, feed)
    if case.name == "test_attention_4d_causal_fp16_expanded":
        return ReferenceEvaluator(case.model, new_ops=[Softmax]).run(None, feed)
    if case.name.endswith("dilations_large_count_include_pad_is_1_ceil_mode_is_True"):
        # They count what overhangs the padding, unlike PyTorch and ONNX Runtime.
        return onnxruntime.InferenceSession(case.model.SerializeToString()).run(None, feed)
    return [np.asarray(as_array(value)) for value in case.data_sets[0][1]]


def to_torch(x):
    if x.dtype == BFLOAT16:
        return torch.tensor(x.astype(np.float32)).bfloat16()
    return torch.tensor(x)


def from_torch(x):
    return x.float().numpy().astype(BFLOAT16) if x.dtype == torch.bfloat16 else x.numpy()


def call(module, inputs):
    inputs = [np.asarray(x) for x in inputs]
    # Only tensors carry bfloat16.
    needs_torch = "bf16" in module.signature
    results = module(*map(to_torch, inputs)) if needs_torch else module(*inputs)
    results = results if isinstance(results, tuple) else (results,)
    return [from_torch(x) if torch.is_tensor(x) else x for x in results]


def refusal_of(case):
    """Runs the case as it is, and with its lists fixed. Returns None if either form is taken."""
    inputs = [as_array(value) for value in case.data_sets[0][0]]
    fixed, left = with_fixed_lists(case.model, inputs)
    forms = [(case.model, inputs)] + ([(fixed, left)] if len(left) < len(inputs) else [])
    refusals = []
    for model, arguments in forms:
        try:
            results = call(supple.compile(model), arguments)
        except supple.Error as error:
            assert "internal error" not in str(error)
            refusals.append(str(error))
            continue
        expected = expected_outputs(case, inputs)
        assert [(x.dtype, x.shape) for x in results] == [(x.dtype, x.shape) for x in expected]
        Runner.assert_similar_outputs(expected, results, case.rtol, case.atol)
    return refusals[-1] if len(refusals) == len(forms) else None


def passing(chosen):
    passed = []
    for case in chosen:
        try:
            refusal = refusal_of(case)
        except Exception as error:
            raise AssertionError(f"{case.name} failed") from error
        assert refusal is None or KNOWN_LIMITS.search(refusal), f"{case.name}: {refusal}"
        if refusal is None:
            passed.append(case)
    return passed


def test_single_operators():
    passed = passing(case for case in cases() if len(case.model.graph.node) == 1)
    assert len(passed) >= 690
    assert set().union(*map(operators_of, passed)) == OPERATORS


@pytest.mark.full
def test_operators_spelled_out_in_others():
    assert len(passing(case for case in cases() if len(case.model.graph.node) > 1)) >= 300
