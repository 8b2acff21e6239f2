"""One run of a model on placeholder tensors."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

from supple import _core
from supple._torch import symbols
from supple._torch.functions import HANDLERS
from supple._torch.location import user_line
from supple._torch.placeholder import Placeholder
from supple._torch.process import process_prepared
from supple._torch.snapshot import HeldTensors
from supple.errors import CompileError, Error

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd


class Recording:
    """Turns PyTorch's calls into calls of the C++ recorder."""

    def __init__(
        self, held: HeldTensors, forced_branches: dict[str, bool], device: torch.device
    ) -> None:
        self.device = device
        """A module runs on one device, so every placeholder claims to be there."""
        self.recorder = _core.Recorder(forced_branches)
        self.held = held
        self.unsupported: dict[str, str] = {}
        """The first line at which each such operator was met."""
        self._handles: dict[int, _core.Tensor] = {}
        self._decomposing: set[Any] = set()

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
            _Functions(self),
            _Operators(self),
        ):
            try:
                yield
            finally:
                # If the model uses autocast itself, the cache now holds placeholders.
                torch.clear_autocast_cache()

    def to_core(self, value: Any) -> Any:
        if isinstance(value, Placeholder):
            if value.recorder is not self.recorder:
                raise CompileError(f"{user_line()}: this tensor was left by an earlier recording")
            return value.handle
        if isinstance(value, torch.Tensor):
            if id(value) not in self._handles:
                self._handles[id(value)] = self.recorder.add_held(self.held.take(value))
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

    def dispatch(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if op is torch.ops.aten.size.default:
            # PyTorch's C++ asks this where it cannot work with symbols.
            return [int(size) for size in args[0].shape]
        if op.namespace == "profiler":
            return op(*args, **kwargs)
        name, parameters, defaults, written = _schema(op)
        if name is None:
            return self._decompose(op, args, kwargs)
        arguments = defaults | dict(zip(parameters, args, strict=False)) | kwargs
        result = self.call(name, **arguments)
        if written:
            return arguments[written[0]]
        return tuple(result) if len(op._schema.returns) > 1 else result

    def _decompose(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Records an operator that the table lacks through PyTorch's own definitions of it."""
        from torch._decomp import decomposition_table

        # Some definitions end in the operator that they began with.
        if op not in self._decomposing and op.namespace != "prims":
            self._decomposing.add(op)
            known = dict(self.unsupported)
            try:
                for definition in (op.decompose, decomposition_table.get(op)):
                    result = self._try_definition(op, definition, args, kwargs)
                    if result is not NotImplemented and len(self.unsupported) == len(known):
                        # Eager PyTorch runs a composite's definition, but not the table's.
                        if definition != op.decompose:
                            _core.derive_unmodelled_layout(_handles(result), _handles(args))
                        return result
                    self.unsupported = dict(known)
            finally:
                self._decomposing.discard(op)
        self.unsupported.setdefault(f"{op.namespace}.{op._opname}", user_line())
        return self._stand_in(op, args, kwargs)

    def _try_definition(
        self, op: Any, definition: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        # A composite in C++ would hand its own call back to the function mode.
        is_python = definition != op.decompose or _COMPOSITE in op.py_kernels
        functions = torch._C._EnableTorchFunction if is_python else contextlib.nullcontext
        try:
            with functions(), _Functions(self), _Operators(self):
                return definition(*args, **kwargs) if definition else NotImplemented
        except Error:
            raise
        except Exception:
            # If the arguments are at fault, and not the definition, this raises PyTorch's reason.
            self._stand_in(op, args, kwargs)
            return NotImplemented

    def _stand_in(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Results of the example's shape, so that the run can go on and find what else it lacks."""

        def example(value: Any) -> Any:
            if isinstance(value, Placeholder):
                return torch.ones([example(size) for size in value.shape], dtype=value.dtype)
            if isinstance(value, torch.Tensor):
                return value.clone()
            return value.node.hint if isinstance(value, symbols.SYMBOLIC) else value

        def placeholder(value: Any) -> Any:
            is_tensor = isinstance(value, torch.Tensor)
            return self.call("zeros", size=value.shape, dtype=value.dtype) if is_tensor else value

        with torch.random.fork_rng(devices=[]):
            return tree_map(placeholder, op(*tree_map(example, args), **tree_map(example, kwargs)))


def _handles(tree: Any) -> list[_core.Tensor]:
    return [leaf.handle for leaf in tree_leaves(tree) if isinstance(leaf, Placeholder)]


@functools.cache
def _schema(op: Any) -> tuple[str | None, list[str], dict[str, Any], list[str]]:
    """Its name if the table has it, its parameters, their defaults, and those that it writes to."""
    parameters = op._schema.arguments
    written = [p.name for p in parameters if p.alias_info and p.alias_info.is_write]
    known = (
        op.namespace == "aten"
        and _core.is_supported(op._opname)
        and written in ([], ["self"], ["out"])
    )
    # Schemas give these types' defaults as bare integers, so the table supplies them.
    defaults = {
        p.name: p.default_value
        for p in parameters
        if p.has_default_value() and p.name not in ("dtype", "layout", "memory_format")
    }
    return op._opname if known else None, [p.name for p in parameters], defaults, written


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
            return self.recording.dispatch(op, args, kwargs or {})


class _Functions(TorchFunctionMode):
    def __init__(self, recording: Recording) -> None:
        self.recording = recording

    def __torch_function__(
        self, function: Any, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        if handler := HANDLERS.get(function):
            with torch._C.DisableTorchFunction():
                return handler(self.recording, function, *args, **(kwargs or {}))
        return function(*args, **(kwargs or {}))
