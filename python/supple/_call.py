"""One call of a module, as each variant that is tried must see it."""

import secrets
import sys
from dataclasses import dataclass
from typing import Any


@dataclass(slots=True)
class Call:
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    _seed: int | None = None

    def seed(self) -> int:
        """Drawn once, and from PyTorch's generator if there is one, so `manual_seed` holds."""
        if self._seed is None:
            torch = sys.modules.get("torch")
            self._seed = (
                torch.randint(2**63 - 1, (), device="cpu").item() if torch else secrets.randbits(64)
            )
        return self._seed
