"""ONNX models of one operator."""

import numpy as np
from onnx import helper, numpy_helper


def operator(name, inputs, outputs=1, opset=25, **attributes):
    """An input is an array for a constant, None, or a type and sizes like ("int8", "n", 4).

    `outputs` is their number, or has a flag for each to say whether it is wanted.
    """
    domain, _, kind = name.rpartition(".")
    names = ["" if each is None else f"x{i}" for i, each in enumerate(inputs)]
    wanted = [True] * outputs if isinstance(outputs, int) else outputs
    results = [f"y{i}" if flag else "" for i, flag in enumerate(wanted)]
    declared, constants = [], []
    for label, each in zip(names, inputs, strict=True):
        if isinstance(each, tuple):
            declared.append(helper.make_tensor_value_info(label, type_code(each[0]), each[1:]))
        elif each is not None:
            constants.append(numpy_helper.from_array(np.asarray(each), label))
    node = helper.make_node(kind, names, results, domain=domain, **attributes)
    given = [helper.make_empty_tensor_value_info(label) for label in results if label]
    return helper.make_model(
        helper.make_graph([node], kind, declared, given, constants),
        ir_version=10,
        opset_imports=[helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)],
    )


def type_code(dtype):
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def integers(dtype, *shape):
    limits = np.iinfo(dtype)
    return np.random.default_rng([1, *shape]).integers(limits.min, limits.max, shape, dtype, True)
