"""Takes a model's tensors, and keeps recording from changing the model."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

import torch
from torch.nn.modules.module import register_module_forward_pre_hook

from supple import _complex, _core
from supple._torch.placeholder import Placeholder
from supple.errors import CompileError, InputError


class HeldTensors:
    """The real tensors, weights above all, that the recordings for one variant met."""

    def __init__(self) -> None:
        self.tensors: dict[int, tuple[torch.Tensor, _core.Held]] = {}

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


class Replacement(NamedTuple):
    name: str
    old: torch.Tensor
    new: Placeholder


@contextlib.contextmanager
def attributes_restored(model: Any, held: HeldTensors) -> Iterator[list[Replacement]]:
    """Undoes what layers store on themselves, such as a cached mask, which is a placeholder.

    Afterwards the list has the tensors that the model read and then replaced.
    """
    before: dict[int, tuple[dict[Any, Any], dict[Any, Any]]] = {}
    thread = threading.get_ident()

    def watch(called: Any, _: Any = None) -> None:
        if threading.get_ident() != thread or id(getattr(called, "__dict__", None)) in before:
            return
        for layer in _layers(called):
            if isinstance(layer, torch.jit.ScriptModule):
                raise CompileError("TorchScript is not supported; give the module it was made from")
            # Hugging Face adds hooks on first use, and notes that in an attribute.
            for table in (layer.__dict__, layer._buffers, layer._parameters, layer._forward_hooks):
                before.setdefault(id(table), (table, dict(table)))

    watch(model)
    replaced: list[Replacement] = []
    try:
        # A function reveals its layers only by calling them.
        with register_module_forward_pre_hook(watch):
            yield replaced
    finally:
        for table, old in before.values():
            replaced += [
                Replacement(name, old[name], value)
                for name, value in table.items()
                if isinstance(value, Placeholder) and id(old.get(name)) in held.tensors
            ]
            table.update(old)
            for name in table.keys() - old.keys():
                del table[name]


def _on_host(tensor: torch.Tensor) -> _core.Held:
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        return _core.Held(_complex.as_pairs(tensor.cpu() if tensor.is_cuda else tensor))


def _layers(model: Any) -> list[torch.nn.Module]:
    owner = getattr(model, "__self__", model)
    return list(owner.modules()) if isinstance(owner, torch.nn.Module) else []
