"""Takes a model's tensors, and keeps recording from changing the model."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch.nn.modules.module import register_module_forward_pre_hook

from supple import _complex, _core
from supple.errors import CompileError, InputError

ABSENT = object()
LAYER_FIELDS = frozenset(vars(torch.nn.Module()))


class HeldTensors:
    """The real tensors, weights above all, that the recordings for one variant met."""

    def __init__(self) -> None:
        self.tensors: dict[int, tuple[torch.Tensor, _core.Held]] = {}
        self.tables: dict[int, dict[str, Any]] = {}
        """Where the layers that ran keep their tensors."""

    def take(self, tensor: torch.Tensor) -> _core.Held:
        if id(tensor) not in self.tensors:
            try:
                self.tensors[id(tensor)] = tensor, _on_host(tensor)
            except InputError:
                raise CompileError(
                    f"the model holds a {tensor.dtype} tensor of shape {list(tensor.shape)} and "
                    f"layout {tensor.layout} on {tensor.device}, which is not supported"
                ) from None
        return self.tensors[id(tensor)][1]


class Change(NamedTuple):
    """An attribute that the model assigned to, or a list or a dict in one that it changed."""

    table: dict[str, Any]
    key: str
    old: Any
    new: Any
    is_buffer: bool


@contextlib.contextmanager
def assigned(table: dict[str, Any], key: str, value: Any) -> Iterator[None]:
    old, table[key] = table.get(key, ABSENT), value
    try:
        yield
    finally:
        table[key] = old
        if old is ABSENT:
            del table[key]


@contextlib.contextmanager
def attributes_restored(model: Any, held: HeldTensors) -> Iterator[list[Change]]:
    """Undoes what layers store on themselves, such as a cached mask, and afterwards lists it."""
    before: dict[int, tuple[dict[Any, Any], dict[Any, Any], bool]] = {}
    containers: list[tuple[dict[str, Any], str, Any, Any]] = []
    thread = threading.get_ident()

    def watch(called: Any, _: Any = None) -> None:
        if threading.get_ident() != thread or id(getattr(called, "__dict__", None)) in before:
            return
        for layer in _layers(called):
            if isinstance(layer, torch.jit.ScriptModule):
                raise CompileError("TorchScript is not supported; give the module it was made from")
            if id(attributes := vars(layer)) in before:
                continue
            held.tables |= {id(t): t for t in (layer._buffers, layer._parameters, attributes)}
            # Hugging Face adds hooks on first use, and notes that in an attribute.
            for table in (attributes, layer._buffers, layer._parameters, layer._forward_hooks):
                before[id(table)] = table, dict(table), table is layer._buffers
            containers.extend(
                (attributes, key, value, value.copy())
                for key, value in attributes.items()
                if type(value) in (list, dict) and key not in LAYER_FIELDS
            )

    watch(model)
    changes: list[Change] = []
    try:
        # A function reveals its layers only by calling them.
        with register_module_forward_pre_hook(watch):
            yield changes
    finally:
        for table, key, container, old in containers:
            if _identities(container) != _identities(old):
                changes.append(Change(table, key, old, container.copy(), False))
                container.clear()
                container.extend(old) if type(container) is list else container.update(old)
        for table, old, is_buffer in before.values():
            changes += [
                Change(table, key, old.get(key), value, is_buffer)
                for key, value in table.items()
                if value is not old.get(key)
            ]
            table.update(old)
            for name in table.keys() - old.keys():
                del table[name]


def _identities(container: Any) -> list[int]:
    return list(map(id, container.values() if type(container) is dict else container))


def _on_host(tensor: torch.Tensor) -> _core.Held:
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        return _core.Held(_complex.as_pairs(tensor.cpu() if tensor.is_cuda else tensor))


def _layers(model: Any) -> list[torch.nn.Module]:
    owner = getattr(model, "__self__", model)
    return list(owner.modules()) if isinstance(owner, torch.nn.Module) else []
