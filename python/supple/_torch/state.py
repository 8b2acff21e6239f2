"""The tensors that a model holds and writes to. They are inputs, and are updated in place."""

from dataclasses import dataclass
from typing import Any

import torch

from supple.errors import CompileError


@dataclass
class Place:
    """Where a tensor is kept. It is looked up for each call, since users may replace it."""

    table: dict[str, Any]
    key: str

    def get(self) -> Any:
        return self.table.get(self.key)


def shares_memory(a: torch.Tensor, b: torch.Tensor) -> bool:
    return a is b or a.untyped_storage().data_ptr() == b.untyped_storage().data_ptr() != 0


class State:
    def __init__(self, model: Any) -> None:
        self.places: dict[str, Place] = {}
        self._owner = getattr(model, "__self__", model)

    def __getitem__(self, name: str) -> Any:
        return self.places[name].get()

    def name_of(self, tensor: torch.Tensor) -> str | None:
        return next((name for name, place in self.places.items() if place.get() is tensor), None)

    def add(self, tensor: torch.Tensor, others: list[torch.Tensor]) -> None:
        """`others` are all the tensors that the model reads."""
        name, place = self._find(tensor)
        if any(other is not tensor and shares_memory(other, tensor) for other in others):
            raise CompileError(
                f"the model writes to '{name}', which shares memory with another of its tensors"
            )
        self.places[name] = place

    def _find(self, tensor: torch.Tensor) -> tuple[str, Place]:
        is_module = isinstance(self._owner, torch.nn.Module)
        for path, layer in self._owner.named_modules(prefix="self") if is_module else ():
            for table in (layer._buffers, layer._parameters, layer.__dict__):
                for key, value in table.items():
                    if value is tensor:
                        return f"{path}.{key}", Place(table, key)
        return f"self.{len(self.places)}", Place({"": tensor}, "")
