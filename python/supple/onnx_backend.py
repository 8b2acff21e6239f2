"""The `onnx.backend` interface, which ONNX's own test suite drives."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx.backend import base

from supple._session import InferenceSession


class Prepared(base.BackendRep):
    def __init__(self, session: InferenceSession) -> None:
        self.session = session

    def run(self, inputs: Any, **options: Any) -> tuple[Any, ...]:
        """Takes the inputs by name, in order, or a lone array. Outputs go by position or name."""
        if not isinstance(inputs, Mapping):
            values = inputs if isinstance(inputs, (list, tuple)) else [inputs]
            names = [each.name for each in self.session.get_inputs()]
            names += [f"number {i}" for i in range(len(names), len(values))]
            inputs = dict(zip(names, values, strict=False))
        outputs = base.namedtupledict("Outputs", [each.name for each in self.session.get_outputs()])
        result: tuple[Any, ...] = outputs(*self.session.run(None, inputs))
        return result


class Backend(base.Backend):
    @classmethod
    def prepare(cls, model: onnx.ModelProto, device: str = "CPU", **options: Any) -> Prepared:
        provider = f"{device.partition(':')[0].upper()}ExecutionProvider"
        return Prepared(InferenceSession(model.SerializeToString(), providers=[provider]))

    @classmethod
    def run_node(
        cls,
        node: onnx.NodeProto,
        inputs: Any,
        device: str = "CPU",
        outputs_info: Sequence[Any] | None = None,
        **options: Any,
    ) -> tuple[Any, ...]:
        helper = onnx.helper
        feed = dict(zip(filter(None, node.input), map(np.asarray, inputs), strict=True))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in feed.items()
        ]
        outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
        opset = helper.make_opsetid(
            node.domain, options.get("opset_version", onnx.defs.onnx_opset_version())
        )
        graph = helper.make_graph([node], node.op_type, declared, outputs)
        return cls.prepare(helper.make_model(graph, opset_imports=[opset]), device).run(feed)

    @classmethod
    def supports_device(cls, device: str) -> bool:
        return device.partition(":")[0].upper() == "CPU"


is_compatible = Backend.is_compatible
prepare = Backend.prepare
run_model = Backend.run_model
run_node = Backend.run_node
supports_device = Backend.supports_device
