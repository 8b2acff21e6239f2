"""What `torch.compile(..., options=...)` may say."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

import torch

import supple
from supple import _fallbacks
from supple.errors import CompileError, Error


@dataclass(frozen=True)
class Options:
    fallback: bool = True
    freeze: bool = False
    threads: int | None = None
    target: str | None = None

    @staticmethod
    def read(given: Mapping[str, Any]) -> "Options":
        names = [field.name for field in fields(Options)]
        for name, value in given.items():
            if name not in names:
                raise CompileError(f"there is no option {name!r}; choose from {', '.join(names)}")
            if name in ("fallback", "freeze") and not isinstance(value, bool):
                raise CompileError(f"the option {name!r} must be True or False, but is {value!r}")
        defaults: dict[str, Any] = {"threads": torch.get_num_threads()}
        options = Options(**(defaults | dict(given)))
        # With no example this only checks the two, which must not become a reason to fall back.
        supple.compile(abs, threads=options.threads, target=options.target)
        return options

    def allow_fallback(self, reason: Error) -> None:
        if not self.fallback:
            raise type(reason)(f'{reason}\nThe option "fallback" is False.') from None

    def fall_back(self, what: str, reason: Error, operators: int = 1) -> None:
        self.allow_fallback(reason)
        _fallbacks.note(what, str(reason), operators)
