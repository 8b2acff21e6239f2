"""The tensors that last from call to call. They are inputs, which the module updates in place."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from supple._torch.snapshot import ABSENT, Change, HeldTensors, assigned
from supple.errors import CompileError


@dataclass
class Place:
    """Where a tensor is kept. It is looked up for each call, since users may replace it."""

    table: dict[str, Any]
    key: str
    leaf: int = 0
    """Its position, if the attribute is a tuple, a list or a dict."""
    is_reassigned: bool = False
    """The model puts new tensors there, and so the old ones must stay as they are."""

    def get(self) -> Any:
        leaves = tree_leaves(self.table.get(self.key))
        return leaves[self.leaf] if self.leaf < len(leaves) else None

    def renew(self) -> Any:
        """Puts a copy there, which can be written to."""
        leaves, structure = tree_flatten(self.table.get(self.key))
        if not isinstance(old := self.get(), torch.Tensor):
            return old
        with torch.inference_mode(False):
            leaves[self.leaf] = old.detach().clone()
        self.table[self.key] = tree_unflatten(leaves, structure)
        return leaves[self.leaf]


def shares_memory(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a is b or a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr() != 0


class State:
    def __init__(self, model: Any) -> None:
        self.places: dict[str, Place] = {}
        self._owner = getattr(model, "__self__", model)

    def __getitem__(self, name: str) -> Any:
        return self.places[name].get()

    def for_writing(self, name: str) -> Any:
        place = self.places[name]
        return place.renew() if place.is_reassigned else place.get()

    def name_of(self, tensor: torch.Tensor) -> str | None:
        return next((name for name, place in self.places.items() if place.get() is tensor), None)

    def reassigns(self, change: Change, leaf: int) -> bool:
        return any(
            p.table is change.table and (p.key, p.leaf, p.is_reassigned) == (change.key, leaf, True)
            for p in self.places.values()
        )

    @contextlib.contextmanager
    def separated(self) -> Iterator[None]:
        """Two places may begin with one tensor, and a recording must tell them apart."""
        with contextlib.ExitStack() as undo:
            for place in self.places.values():
                if place.is_reassigned:
                    undo.enter_context(assigned(place.table, place.key, place.table.get(place.key)))
                    place.renew()
            yield

    def add_reassigned(self, change: Change, leaf: int) -> None:
        self._add(Place(change.table, change.key, leaf, is_reassigned=True))

    def add_written(self, tensor: torch.Tensor, held: HeldTensors) -> None:
        places = (
            Place(table, key, leaf)
            for table in held.tables.values()
            for key, value in table.items()
            for leaf, each in enumerate(tree_leaves(value))
            if each is tensor
        )
        place = next(places, Place({"tensor": tensor}, "tensor"))
        others = (other for other, _ in held.tensors.values() if other is not tensor)
        if any(shares_memory(other, tensor) for other in others):
            raise CompileError(
                f"the model writes to its '{place.key}', which shares memory with another of its "
                "tensors"
            )
        self._add(place)

    def _add(self, place: Place) -> None:
        is_module = isinstance(self._owner, torch.nn.Module)
        paths = (
            path
            for path, layer in (self._owner.named_modules(prefix="self") if is_module else ())
            if any(place.table is t for t in (layer._buffers, layer._parameters, vars(layer)))
        )
        name = f"{next(paths, 'self')}.{place.key}"
        if not isinstance(place.table.get(place.key, ABSENT), torch.Tensor):
            name += f".{place.leaf}"
        while (other := self.places.get(name)) and other.table is not place.table:
            name += "_"
        self.places[name] = place
