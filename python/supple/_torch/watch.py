"""Notices, in microseconds, that a model may have changed.

A write through `.data` leaves a tensor's version as it was. So each storage is marked copy-on-write
instead: any access that could write clears the mark, and since the storage has no other owner,
nothing is copied.
"""

import contextlib
import weakref
from collections.abc import Iterator
from inspect import ismodule
from itertools import chain
from operator import is_
from typing import Any

import torch

from supple._torch.snapshot import LAYER_FIELDS
from supple.errors import CompileError

_is_marked = torch._C._is_cow_tensor  # type: ignore[attr-defined]
_writes: weakref.WeakKeyDictionary[torch.UntypedStorage, int] = weakref.WeakKeyDictionary()
"""How often each storage was found unmarked. Marking it again must not hide that from the watch of
another model that shares it."""
_all_writes = 0


_LAYER_TABLES = ("_parameters", "_buffers", "_modules", "_forward_hooks", "_forward_pre_hooks")
_MAX_DEPTH = 3
"""How far below a layer its plain attributes are followed, as in `config.rope["factor"]`."""


class Watch:
    def __init__(self, model: torch.nn.Module, ignored: list[torch.Tensor]) -> None:
        """The elements of the `ignored` tensors may change."""
        self._views: list[Any] = []
        """Live views of the contents of every table and list in the model."""
        self._tensors: list[torch.Tensor] = []
        self._seen = set(map(id, ignored))
        for layer in model.modules():
            self._views += [vars(layer).values(), *(vars(layer)[t].values() for t in _LAYER_TABLES)]
            own = (value for name, value in vars(layer).items() if name not in LAYER_FIELDS)
            for value in chain(layer._parameters.values(), layer._buffers.values(), own):
                self._follow(value, 0)
        self._contents = list(chain.from_iterable(self._views))
        _mark(self._tensors)
        self._aliases = [tensor.detach() for tensor in self._tensors]
        self._writes, self._all_writes = self._count_writes(), _all_writes

    def sees_change(self) -> bool:
        if self._all_writes != _all_writes:
            if self._count_writes() != self._writes:
                return True
            self._all_writes = _all_writes
        contents = list(chain.from_iterable(self._views))
        return not (
            len(contents) == len(self._contents)
            and all(map(is_, contents, self._contents))
            and all(map(_is_marked, self._tensors))
            and all(map(torch.Tensor.is_set_to, self._tensors, self._aliases))
        )

    @contextlib.contextmanager
    def only_reading(self) -> Iterator[None]:
        """A recording asks for the addresses of the weights, which clears their marks."""
        marked = list(filter(_is_marked, self._tensors))
        try:
            yield
        finally:
            for tensor in marked:
                tensor.detach()._lazy_clone()

    def _follow(self, value: Any, depth: int) -> None:
        if id(value) in self._seen or depth > _MAX_DEPTH:
            return
        self._seen.add(id(value))
        if isinstance(value, torch.Tensor):
            if type(value) not in (torch.Tensor, torch.nn.Parameter):
                raise CompileError(f"it holds a {type(value).__name__}, which cannot be watched")
            # Other kinds of tensor are refused if a recording meets them.
            if value.layout == torch.strided and not value.is_meta and not value.is_quantized:
                self._tensors.append(value)
            return
        if isinstance(value, (list, tuple, dict)):
            items = value.values() if isinstance(value, dict) else value
        elif hasattr(value, "__dict__") and not callable(value) and not ismodule(value):
            items = vars(value).values()
        else:
            return
        self._views.append(items)
        for item in items:
            self._follow(item, depth + 1)

    def _count_writes(self) -> list[int]:
        return [_writes.get(tensor.untyped_storage(), 0) for tensor in self._tensors]


def _mark(tensors: list[torch.Tensor]) -> None:
    global _all_writes
    copies: dict[torch.UntypedStorage, torch.UntypedStorage] = {}
    for tensor in tensors:
        if _is_marked(tensor):
            continue
        storage = tensor.untyped_storage()
        if not tensor.is_cuda and storage.is_shared():
            raise CompileError("its weights are in shared memory, where a change cannot be seen")
        _all_writes += 1
        _writes[storage] = _writes.get(storage, 0) + 1
        try:
            tensor.detach()._lazy_clone()
        except RuntimeError:
            # Memory that PyTorch does not own, such as a mapped file, cannot be marked.
            if storage not in copies:
                copies[storage] = storage.clone()
            _move(tensor, copies[storage])
            tensor.detach()._lazy_clone()


def _move(tensor: torch.Tensor, storage: torch.UntypedStorage) -> None:
    with torch.inference_mode(tensor.is_inference()), torch.no_grad():
        layout = tensor.storage_offset(), tensor.shape, tensor.stride()
        tensor.data = tensor.new_empty(0).set_(storage, *layout)
