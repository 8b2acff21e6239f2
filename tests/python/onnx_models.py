"""Small ONNX models from text, and ONNX Runtime as their judge."""

import numpy as np
import onnx
import onnxruntime


def parse(text, opset=21, **initializers):
    """`text` is a graph without its name, like `(float[n] x) => (y) { y = Relu(x) }`."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "vendor" : 1]> model '
    model = onnx.parser.parse_model(header + text)
    for name, value in initializers.items():
        model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
    return model


def floats(*shape):
    return np.random.default_rng([0, *shape]).standard_normal(shape, np.float32)


def assert_agrees(module, model, *inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    feed = {declared.name: x for declared, x in zip(session.get_inputs(), inputs, strict=True)}
    results = module(*inputs)
    results = results if isinstance(results, tuple) else (results,)
    for result, expected in zip(results, session.run(None, feed), strict=True):
        np.testing.assert_allclose(
            result, expected, 1e-5, 1e-5, err_msg=f"for {[x.shape for x in inputs]}", strict=True
        )
