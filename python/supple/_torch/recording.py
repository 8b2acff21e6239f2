"""One run of a model on placeholder tensors."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from supple import _complex, _core
from supple._torch import symbols
from supple._torch.control_flow import CONTROL_FLOW
from supple._torch.example import Example
from supple._torch.fourier import FOURIER_HANDLERS
from supple._torch.functions import HANDLERS
from supple._torch.location import user_line
from supple._torch.operators import Operators
from supple._torch.placeholder import Placeholder
from supple._torch.process import process_prepared
from supple._torch.snapshot import HeldTensors
from supple._torch.state import State
from supple.errors import CompileError

READERS = frozenset(
    getattr(torch.Tensor, name)
    for name in (
        "item",
        "tolist",
        "numpy",
        "__array__",
        "__bool__",
        "__int__",
        "__index__",
        "__float__",
    )
)


class LeftOverError(CompileError):
    """A placeholder has outlived its recording."""


class Recording:
    """Turns PyTorch's calls into calls of the C++ recorder."""

    def __init__(
        self,
        held: HeldTensors,
        forced_branches: dict[str, bool],
        device: torch.device,
        state: State | None = None,
        example: Example | None = None,
    ) -> None:
        self.device = device
        """A module runs on one device, so every placeholder claims to be there."""
        example = example or Example()
        self.recorder = _core.Recorder(forced_branches, example.observed, example.inputs)
        self.state = state or State(None)
        self.held = held
        self.operators = Operators(self)
        self.unsupported: dict[str, str] = {}
        """The first line at which each such operator was met."""
        self._handles: dict[int, _core.Tensor] = {}
        self._constants: list[torch.Tensor] = []

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        with (
            process_prepared(),
            torch.inference_mode(False),
            torch.no_grad(),
            # Variants must not differ by where they were first needed.
            torch.autocast(self.device.type, enabled=False),
            # Below autograd, composites such as linear and batch_norm arrive whole.
            torch._C._AutoDispatchBelowADInplaceOrView(),
            self.intercepting(),
        ):
            try:
                yield
            finally:
                # If the model uses autocast itself, the cache now holds placeholders.
                torch.clear_autocast_cache()

    def to_core(self, value: Any) -> Any:
        if isinstance(value, Placeholder):
            if value.recorder is not self.recorder:
                raise LeftOverError(f"{user_line()}: this tensor was left by an earlier recording")
            return value.handle
        if isinstance(value, torch.Tensor):
            if id(value) not in self._handles:
                self._handles[id(value)] = self._add_held(value)
            return self._handles[id(value)]
        if isinstance(value, symbols.SYMBOLIC):
            return value.node.number
        if isinstance(value, (list, tuple)):
            return [self.to_core(item) for item in value]
        if isinstance(value, torch.device) and value.type not in ("cpu", self.device.type):
            raise CompileError(f"{user_line()}: the device {value} is not supported")
        if isinstance(value, (torch.dtype, torch.device, torch.layout, torch.memory_format)):
            return str(value).removeprefix("torch.")
        return value

    def _add_held(self, tensor: torch.Tensor) -> _core.Tensor:
        held = self.held.take(tensor)
        kind = _complex.kind_of(tensor)
        if name := self.state.name_of(tensor):
            dtype = str(tensor.dtype.to_real()).removeprefix("torch.")
            shape = [*tensor.shape, 2] if kind else list(tensor.shape)
            return self.viewed_as(kind, self.recorder.add_state(name, dtype, shape))
        self._constants.append(tensor)
        return self.viewed_as(kind, self.recorder.add_held(held))

    def viewed_as(self, complex_kind: str | None, handle: _core.Tensor) -> _core.Tensor:
        """Undoes `_complex.as_pairs`."""
        if complex_kind:
            handle = self.recorder.call("view_as_complex", {"self": handle}, user_line())
            if "conjugated" in complex_kind:
                handle = self.recorder.call("_conj", {"self": handle}, user_line())
        return handle

    def written_constants(self) -> list[torch.Tensor]:
        return [self._constants[number] for number in self.recorder.written_held()]

    def as_placeholder(self, value: Any) -> Any:
        """The elements of a tensor that has been written to are no longer those in its memory."""
        if not isinstance(value, torch.Tensor) or isinstance(value, Placeholder):
            return value
        is_written = any(value is tensor for tensor in self.written_constants())
        varies = is_written or self.state.name_of(value)
        return self.from_core(self.to_core(value)) if varies else value

    def from_core(self, value: Any) -> Any:
        if isinstance(value, _core.Tensor):
            return Placeholder(self.recorder, value, self.device)
        if isinstance(value, list):
            return [self.from_core(item) for item in value]
        return symbols.wrap(self.recorder, value)

    def call(self, name: str, /, **arguments: Any) -> Any:
        if (default := torch.get_default_dtype()) != torch.float32:
            raise CompileError(f"{user_line()}: the default dtype must be float32, not {default}")
        converted = {key: self.to_core(value) for key, value in arguments.items()}
        with torch._C._DisableTorchDispatch():
            return self.from_core(self.recorder.call(name, converted, user_line()))

    @contextlib.contextmanager
    def intercepting(self) -> Iterator[None]:
        """A handler runs with the modes off, and needs this to record PyTorch code of its own."""
        with _Functions(self), _Operators(self):
            yield


class _Operators(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, recording: Recording) -> None:
        super().__init__()
        self.recording = recording

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # Otherwise PyTorch imports Dynamo, which takes longer than compiling.

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if isinstance(op, torch._ops.HigherOrderOperator):
            raise CompileError(f"{user_line()}: the operator {op.name()} is not supported")
        with torch._C.DisableTorchFunction():
            return self.recording.operators.dispatch(op, args, kwargs or {})


class _Functions(TorchFunctionMode):
    def __init__(self, recording: Recording) -> None:
        self.recording = recording

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if isinstance(function, torch._ops.HigherOrderOperator) and function.name() in CONTROL_FLOW:
            with self:
                return CONTROL_FLOW[function.name()](self.recording, *args, **(kwargs or {}))
        if handler := HANDLERS.get(function) or FOURIER_HANDLERS.get(function):
            with torch._C.DisableTorchFunction():
                if function in READERS:
                    args = (self.recording.as_placeholder(args[0]), *args[1:])
                return handler(self.recording, function, *args, **(kwargs or {}))
        return function(*args, **(kwargs or {}))
