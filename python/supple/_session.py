"""ONNX Runtime's everyday calls, so that a program changes only its import."""

import enum
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from supple import _core
from supple._api import module_of
from supple._onnx import Declared, OnnxSource
from supple.errors import Error, InputError

# By TensorProto.DataType, as ONNX Runtime spells them.
_TYPE_NAMES = (
    "undefined float uint8 int8 uint16 int16 int32 int64 string bool float16 double uint32 uint64 "
    "complex64 complex128 bfloat16 float8e4m3fn float8e4m3fnuz float8e5m2 float8e5m2fnuz uint4 "
    "int4 float4e2m1 float8e8m0 uint2 int2 float6e2m3 float6e3m2"
)
_TYPES = dict(enumerate(_TYPE_NAMES.split()))
_NUMPY_NAMES = {"float": "float32", "double": "float64"}
_PROVIDERS = {"CPUExecutionProvider": "cpu", "CUDAExecutionProvider": "cuda"}


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[int | str | None]

    @staticmethod
    def of(declared: Declared) -> "NodeArg":
        text = f"tensor({_TYPES.get(declared.element_type, 'undefined')})"
        if declared.is_sequence:
            text = f"seq({text})"
        shape = [] if declared.is_sequence else declared.shape
        return NodeArg(declared.name, f"optional({text})" if declared.is_optional else text, shape)


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]
    producer_name: str = ""
    graph_name: str = ""
    domain: str = ""
    description: str = ""
    graph_description: str = ""
    version: int = 0


GraphOptimizationLevel = enum.Enum(
    "GraphOptimizationLevel",
    "ORT_DISABLE_ALL ORT_ENABLE_BASIC ORT_ENABLE_EXTENDED ORT_ENABLE_LAYOUT ORT_ENABLE_ALL",
)
ExecutionMode = enum.Enum("ExecutionMode", "ORT_SEQUENTIAL ORT_PARALLEL")


class RunOptions:
    """Any attribute may be set, and none has an effect."""


def set_default_logger_severity(severity: int) -> None:
    """A session logs nothing."""


def get_device() -> str:
    return "GPU" if _core.has_gpu() else "CPU"


class SessionOptions:
    """Only `intra_op_num_threads` has an effect. Other attributes may be set, and are ignored."""

    intra_op_num_threads: int = 0

    def add_session_config_entry(self, key: str, value: str) -> None:
        """Such entries tune ONNX Runtime's own machinery, and so mean nothing here."""


def get_available_providers() -> list[str]:
    return ["CUDAExecutionProvider"] * _core.has_gpu() + ["CPUExecutionProvider"]


class InferenceSession:
    """Compiles an ONNX model, from a path or from bytes. It runs every input shape."""

    def __init__(
        self,
        path_or_bytes: str | bytes | os.PathLike[str],
        sess_options: Any = None,
        providers: Sequence[Any] | None = None,
        provider_options: Any = None,
        **ignored: Any,
    ) -> None:
        if not isinstance(path_or_bytes, (str, bytes, os.PathLike)):
            raise Error(f"give a path or bytes, not a {type(path_or_bytes).__name__}")
        self._source = OnnxSource(
            path_or_bytes if isinstance(path_or_bytes, bytes) else Path(path_or_bytes)
        )
        self._options = sess_options or SessionOptions()
        self._places = {each.name: place for place, each in enumerate(self._source.outputs)}
        self._inputs = {each.name: each for each in self._source.inputs}
        self.set_providers(providers)

    def set_providers(
        self, providers: Sequence[Any] | None = None, provider_options: Any = None
    ) -> None:
        """Takes the first provider that can run the model, and the CPU if none can."""
        names = [each if isinstance(each, str) else each[0] for each in providers or ()]
        threads = self._options.intra_op_num_threads or None
        for name in [*(name for name in names if name in _PROVIDERS), "CPUExecutionProvider"]:
            if name == "CUDAExecutionProvider" and not _core.has_gpu():
                continue
            self._source.start_again()
            self.module = module_of(self._source, threads, _PROVIDERS[name])
            self._provider = name
            return

    def run(
        self,
        output_names: Sequence[str] | None,
        input_feed: Mapping[str, Any],
        run_options: Any = None,
    ) -> list[Any]:
        """The outputs that are named, or all of them, as NumPy arrays."""
        if unknown := [name for name in output_names or () if name not in self._places]:
            names = ", ".join(self._places)
            raise InputError(f"the model has no output '{unknown[0]}'; its outputs are {names}")
        feed = {name: self._converted(name, value) for name, value in input_feed.items()}
        positional = self._source.positional
        is_plain = len(feed) == len(positional) and all(name in feed for name in positional)
        result = self.module(*map(feed.get, positional)) if is_plain else self.module(**feed)
        results = [result] if len(self._source.outputs) == 1 else list(result)
        return [results[self._places[name]] for name in output_names] if output_names else results

    def get_inputs(self) -> list[NodeArg]:
        return [NodeArg.of(each) for each in self._source.inputs if not each.has_initializer]

    def get_outputs(self) -> list[NodeArg]:
        return [NodeArg.of(each) for each in self._source.outputs]

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [NodeArg.of(each) for each in self._source.inputs if each.has_initializer]

    def get_modelmeta(self) -> ModelMetadata:
        details: dict[str, Any] = dict(self._source.details)
        details["version"] = int(details.get("version", 0))
        return ModelMetadata(dict(self._source.properties), **details)

    def get_providers(self) -> list[str]:
        return list(dict.fromkeys([self._provider, "CPUExecutionProvider"]))

    def get_session_options(self) -> Any:
        return self._options

    def _converted(self, name: str, value: Any) -> Any:
        """Lists of numbers take the input's type, as in ONNX Runtime."""
        declared = self._inputs.get(name)
        if type(value) is np.ndarray or declared is None or value is None:
            return value
        if declared.is_sequence:
            return list(value)
        if not isinstance(value, (list, tuple, int, float)):
            return np.asarray(value)
        type_name = _TYPES[declared.element_type]
        try:
            return np.array(value, _NUMPY_NAMES.get(type_name, type_name))
        except (TypeError, ValueError, OverflowError) as error:
            raise InputError(f"input '{name}' is no tensor of {type_name}: {error}") from None
