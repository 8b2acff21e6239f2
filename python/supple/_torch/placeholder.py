"""The tensor that a model sees while it is being recorded."""

from __future__ import annotations

from typing import Any

import torch

from supple import _core
from supple._torch import symbols
from supple._torch.location import user_line
from supple.errors import CompileError


class Placeholder(torch.Tensor):
    """A tensor with symbolic sizes and no elements."""

    recorder: _core.Recorder
    handle: _core.Tensor
    __torch_function__ = torch._C._disabled_torch_function_impl  # type: ignore[assignment]

    @staticmethod
    def __new__(
        cls: type[Placeholder], recorder: _core.Recorder, handle: _core.Tensor, device: torch.device
    ) -> Placeholder:
        self = torch.Tensor._make_wrapper_subclass(
            cls,
            [symbols.wrap(recorder, size) for size in handle.shape],
            strides=[symbols.wrap(recorder, stride) for stride in handle.strides],
            storage_offset=0,
            storage_size=0,
            dtype=getattr(torch, handle.dtype),
            device=device,
        )
        self.recorder, self.handle = recorder, handle
        return self

    def become(self, view: Placeholder) -> None:
        """For the operators that change a tensor's shape in place."""
        with torch._C._DisableTorchDispatch():
            self.data = view
        self.handle = view.handle

    def storage_offset(self) -> Any:
        """Worked out on demand, since few models ask."""
        offset = self.recorder.call("sym_storage_offset", {"self": self.handle}, user_line())
        return symbols.wrap(self.recorder, offset)

    def __repr__(self, *, tensor_contents: Any = None) -> str:  # type: ignore[override]
        return f"placeholder({self.handle.dtype}{list(self.shape)})"

    @classmethod
    def __torch_dispatch__(cls, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:  # type: ignore[override]
        raise CompileError(f"{op} was given a placeholder that outlived its recording")
