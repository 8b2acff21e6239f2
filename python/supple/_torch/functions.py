"""The calls in which PyTorch would inspect sizes or data before any operator runs."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import torch
from torch.utils._pytree import tree_leaves

from supple._torch import libraries, symbols
from supple._torch.location import user_line
from supple._torch.placeholder import Placeholder
from supple.errors import CompileError

if TYPE_CHECKING:
    from supple._torch.recording import Recording


def _subscript(recording: Recording, index: Any) -> list[Any]:
    def entry(item: Any) -> Any:
        if isinstance(item, slice):
            return [item.start, item.stop, item.step]
        if isinstance(item, (list, tuple, range)) or hasattr(item, "__array_interface__"):
            indices = _new_tensor(recording, torch.as_tensor, item)
            return indices.long() if isinstance(item, list) and not item else indices
        return "..." if item is Ellipsis else item

    return [entry(item) for item in (index if isinstance(index, tuple) else (index,))]


def _get_item(recording: Recording, _: Any, tensor: torch.Tensor, index: Any) -> Any:
    return recording.call("__getitem__", self=tensor, index=_subscript(recording, index))


def _set_item(recording: Recording, _: Any, tensor: torch.Tensor, index: Any, value: Any) -> None:
    recording.call("__setitem__", self=tensor, index=_subscript(recording, index), value=value)


def _contiguous(
    recording: Recording, _: Any, tensor: torch.Tensor, memory_format: Any = None
) -> Any:
    return recording.call("contiguous", self=tensor, memory_format=memory_format)


def _set_data(*_: Any) -> None:
    raise CompileError(f"{user_line()}: assigning to a tensor's .data is not supported")


def _linspace(
    recording: Recording, _: Any, start: Any, end: Any, steps: Any, **options: Any
) -> Any:
    """Its schema takes the count as a plain int, which would pin it."""
    return recording.call("linspace", start=start, end=end, steps=steps, **options)


def _affine_grid(
    recording: Recording, _: Any, theta: torch.Tensor, size: Any, align_corners: Any = None
) -> Any:
    """It checks the sizes with `min`, which would branch on their order."""
    return recording.call(
        "affine_grid_generator", theta=theta, size=size, align_corners=align_corners
    )


def _nms_in_groups(
    recording: Recording, _: Any, boxes: Any, scores: Any, groups: Any, iou_threshold: Any
) -> Any:
    return recording.call(
        "nms", dets=boxes, scores=scores, iou_threshold=iou_threshold, groups=groups
    )


def _unchunked(recording: Recording, function: Any, *args: Any, **kwargs: Any) -> Any:
    """linear_cross_entropy's options only save memory, by a loop that needs plain sizes."""
    return function(*args, **kwargs | {"options": None})


def _new_tensor(recording: Recording, function: Any, *args: Any, **options: Any) -> Any:
    """torch.tensor and its kin, whose data may hold sizes."""
    is_method = function is torch.Tensor.new_tensor
    data = options.get("data") if len(args) <= is_method else args[is_method]
    leaves = tree_leaves(tuple(data) if isinstance(data, torch.Size) else data)
    if not any(isinstance(leaf, (Placeholder, *symbols.SYMBOLIC)) for leaf in leaves):
        return function(*args, **options)

    def build(item: Any) -> Any:
        if isinstance(item, (list, tuple)):
            return recording.call("stack", tensors=[build(part) for part in item], dim=0)
        return (
            item
            if isinstance(item, torch.Tensor)
            else recording.call("full", size=[], fill_value=item)
        )

    dtype = options.get("dtype") or (args[0].dtype if is_method else None)
    return recording.call("to", self=build(data), dtype=dtype, copy=function is not torch.as_tensor)


def _to_python(
    recording: Recording, function: Any, tensor: torch.Tensor, *args: Any, **kwargs: Any
) -> Any:
    """Whatever turns elements into Python values."""
    if not isinstance(tensor, Placeholder):
        recording.held.take(tensor)
        with torch._C._DisableTorchDispatch():
            return function(tensor, *args, **kwargs)
    if function is torch.Tensor.tolist and tensor.dim() > 0:
        return [
            _to_python(recording, function, row)
            for row in recording.call("unbind", self=tensor, dim=0)
        ]
    if function not in _CONVERSIONS:
        raise CompileError(
            f"{user_line()}: {function.__name__} needs a tensor's elements in Python"
        )
    return _CONVERSIONS[function](recording.call("item", self=tensor))


_CONVERSIONS: dict[Any, Callable[[Any], Any]] = {
    torch.Tensor.item: lambda number: number,
    torch.Tensor.tolist: lambda number: number,
    torch.Tensor.__bool__: bool,
    torch.Tensor.__int__: int,
    torch.Tensor.__index__: int,
    torch.Tensor.__float__: float,
}
HANDLERS: dict[Any, Callable[..., Any]] = {
    torch.Tensor.__getitem__: _get_item,
    torch.Tensor.__setitem__: _set_item,
    torch.Tensor.contiguous: _contiguous,
    vars(torch._C.TensorBase)["data"].__set__: _set_data,
    libraries.nms_in_groups: _nms_in_groups,
    torch.linspace: _linspace,
    getattr(torch.nn.functional, "linear_cross_entropy", None): _unchunked,
    torch.nn.functional.affine_grid: _affine_grid,
    **dict.fromkeys([torch.tensor, torch.as_tensor, torch.Tensor.new_tensor], _new_tensor),
    **dict.fromkeys(
        [*_CONVERSIONS, torch.Tensor.numpy, torch.Tensor.__array__, torch.Tensor.data_ptr],
        _to_python,
    ),
}
