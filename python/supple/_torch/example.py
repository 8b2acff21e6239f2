"""The example's data, for the places where a model's Python needs a value that comes from it."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from supple._complex import as_pairs
from supple._torch.state import State


@dataclass
class Example:
    observed: dict[str, int] = field(default_factory=dict)
    """The sizes that earlier recordings found, so that later ones need not run anything."""
    inputs: Callable[[list[str], bool], tuple[list[Any], int]] | None = None
    """Takes the inputs' names and whether a seed is needed, and gives the inputs and the seed."""

    @staticmethod
    def of(arguments: dict[str, Any], state: State, seed: Callable[[], int]) -> "Example":
        def inputs(names: list[str], is_random: bool) -> tuple[list[Any], int]:
            with _disable_current_modes(), torch._C.DisableTorchFunction():
                values = [arguments[name] if name in arguments else state[name] for name in names]
                on_host = [x.cpu() if getattr(x, "is_cuda", False) else x for x in values]
                return list(map(as_pairs, on_host)), seed() if is_random else 0

        return Example(inputs=inputs)
