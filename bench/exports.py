"""The workloads as ONNX files. Exporting is slow, so the files are kept between runs."""

import contextlib
import hashlib
import logging
import os
import sys
import warnings
from importlib.metadata import version
from pathlib import Path
from typing import Any

import torch

import workloads

UNEXPORTABLE = {
    ("detection_filter", True): "it lacks NMS",
    ("word_lstm", True): "it fixes the length in a Reshape",
    ("masked_rays", False): "it lacks |=",
    ("llama_decode", False): "it lacks rms_norm",
}
"""By workload, and whether the exporter is the one built on Dynamo."""


def _dynamo_options(workload: workloads.Workload) -> dict[str, Any]:
    return {"dynamic_shapes": workload.dynamic_shapes, "external_data": False, "verbose": False}


def _tracing_options(workload: workloads.Workload) -> dict[str, Any]:
    axes = {f"x{i}": list(shape or ()) for i, shape in enumerate(workload.dynamic_shapes)}
    return {"input_names": list(axes), "dynamic_axes": axes, "opset_version": 20}


def onnx_file(name: str, workload: workloads.Workload, dynamo: bool | None = None) -> Path:
    """`dynamo` chooses between PyTorch's two exporters. By default it is the newer, if that can."""
    if dynamo is None:
        dynamo = (name, True) not in UNEXPORTABLE
    versions = [
        version(package) for package in ("torch", "torchvision", "transformers", "onnxscript")
    ]
    key = hashlib.sha256(Path(workloads.__file__).read_bytes() + " ".join(versions).encode())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "supple" / "onnx"
    path = cache / f"{name}-{'dynamo' if dynamo else 'traced'}-{key.hexdigest()[:12]}.onnx"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.onnx")
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with warnings.catch_warnings(), contextlib.redirect_stdout(sys.stderr):
            warnings.simplefilter("ignore")
            options = _dynamo_options(workload) if dynamo else _tracing_options(workload)
            torch.onnx.export(workload.model, workload.example, draft, dynamo=dynamo, **options)
        draft.replace(path)
    return path
