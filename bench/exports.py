"""The workloads as ONNX files. Exporting is slow, so the files are kept between runs."""

import contextlib
import hashlib
import logging
import os
import sys
import warnings
from importlib.metadata import version
from pathlib import Path

import torch

import workloads


def onnx_file(name: str, workload: workloads.Workload) -> Path:
    versions = [
        version(package) for package in ("torch", "torchvision", "transformers", "onnxscript")
    ]
    key = hashlib.sha256(Path(workloads.__file__).read_bytes() + " ".join(versions).encode())
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "supple" / "onnx"
    path = cache / f"{name}-{key.hexdigest()[:12]}.onnx"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        draft = path.with_suffix(f".{os.getpid()}.onnx")
        logging.getLogger("torch.onnx").setLevel(logging.ERROR)
        with warnings.catch_warnings(), contextlib.redirect_stdout(sys.stderr):
            warnings.simplefilter("ignore")
            torch.onnx.export(
                workload.model,
                workload.example,
                draft,
                dynamic_shapes=workload.dynamic_shapes,
                external_data=False,
                verbose=False,
            )
        draft.replace(path)
    return path
