"""How each engine is set up. An engine runs in a process of its own, and imports only itself."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

Runner = Callable[..., Any]


@dataclass
class Setup:
    workload: str
    onnx_file: Path
    threads: int
    device: str


@dataclass
class Engine:
    prepare: Callable[[Setup], Callable[[], Runner]]
    """Does the imports and builds the model. What it returns is timed as compilation."""
    takes_tensors: bool
    is_peer: bool = True


def _torch_workload(setup: Setup) -> Any:
    import torch

    from workloads import WORKLOADS

    torch.set_num_threads(setup.threads)
    torch.set_grad_enabled(False)
    # Every engine works in true float32.
    torch.backends.cudnn.allow_tf32 = False
    workload = WORKLOADS[setup.workload]()
    workload.model.to(setup.device)
    workload.example = tuple(tensor.to(setup.device) for tensor in workload.example)
    return workload


def _supple_from_torch(setup: Setup) -> Callable[[], Runner]:
    import supple

    workload = _torch_workload(setup)
    return lambda: supple.compile(workload.model, workload.example, threads=setup.threads)


def _supple_from_onnx(setup: Setup) -> Callable[[], Runner]:
    import supple

    return lambda: supple.compile(setup.onnx_file, threads=setup.threads)


def _eager(setup: Setup) -> Callable[[], Runner]:
    model = _torch_workload(setup).model
    return lambda: model


def _through_dynamo(backend: str, **options: bool) -> Callable[[Setup], Callable[[], Runner]]:
    def prepare(setup: Setup) -> Callable[[], Runner]:
        import torch

        workload = _torch_workload(setup)

        def compile_model() -> Runner:
            compiled: Runner = torch.compile(
                workload.model, backend=backend, dynamic=True, options=dict(options)
            )
            compiled(*workload.example)
            return compiled

        return compile_model

    return prepare


def _onnxruntime(setup: Setup) -> Callable[[], Runner]:
    import onnxruntime

    def open_session() -> Runner:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = setup.threads
        options.log_severity_level = 3
        session = onnxruntime.InferenceSession(setup.onnx_file, options, ["CPUExecutionProvider"])
        names = [entry.name for entry in session.get_inputs()]
        return lambda *arrays: session.run(None, dict(zip(names, arrays, strict=True)))

    return open_session


def _openvino(setup: Setup) -> Callable[[], Runner]:
    import sys

    # Importing OpenVINO would otherwise start its usage reporting.
    sys.modules["openvino_telemetry"] = None  # type: ignore[assignment]
    import openvino

    def compile_model() -> Runner:
        config = {
            "INFERENCE_PRECISION_HINT": "f32",
            "INFERENCE_NUM_THREADS": setup.threads,
            "PERFORMANCE_HINT": "LATENCY",
        }
        model = openvino.Core().compile_model(str(setup.onnx_file), "CPU", config)
        request = model.create_infer_request()
        return lambda *arrays: request.infer(arrays, share_inputs=True).to_tuple()

    return compile_model


ENGINES = {
    "supple": Engine(_supple_from_torch, takes_tensors=True, is_peer=False),
    "supple-onnx": Engine(_supple_from_onnx, takes_tensors=False, is_peer=False),
    "eager": Engine(_eager, takes_tensors=True),
    "onnxruntime": Engine(_onnxruntime, takes_tensors=False),
    "openvino": Engine(_openvino, takes_tensors=False),
    "inductor": Engine(_through_dynamo("inductor", freezing=True), takes_tensors=True),
    "backend": Engine(_through_dynamo("supple", fallback=False), takes_tensors=True, is_peer=False),
    "backend-frozen": Engine(
        _through_dynamo("supple", fallback=False, freeze=True), takes_tensors=True, is_peer=False
    ),
}
THROUGH_DYNAMO = ["inductor", "backend", "backend-frozen"]
"""`torch.compile` with Inductor, and with Supple as its back end."""
