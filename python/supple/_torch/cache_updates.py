"""Finds what a recording did to the caches among its arguments, so that each call can repeat it."""

from typing import Any

import torch

from supple import _caches, _tree
from supple._torch import symbols


class CacheUpdates:
    """Made before the model runs. What the model leaves alone is no output, so costs no copy."""

    def __init__(self, arguments: dict[str, Any]) -> None:
        self._caches: list[Any] = []
        self._numbers: dict[int, int] = {}
        self._alive: list[Any] = []
        """Whatever an outline knows by its id."""

        def find(path: str, value: Any) -> _tree.Spec | None:
            if _caches.is_cache(value):
                self._numbers[id(value)] = len(self._caches)
                self._caches.append(value)
            return self._identity(value)

        for name, value in arguments.items():
            _tree.flatten(value, name, find)
        self._before = [self._outline(cache) for cache in self._caches]

    def flatten_result(self, result: Any, path: str, leaf: _tree.Leaf) -> _tree.Spec:
        """As `_tree.flatten`. The caches' new contents are leaves too, after the result's."""

        def output(path: str, value: Any) -> _tree.Spec | None:
            return self._argument(value) or leaf(path, value)

        spec = _tree.flatten(result, path, output)
        updates: list[list[Any]] = []
        for number, (cache, before) in enumerate(zip(self._caches, self._before, strict=True)):
            after = self._outline(cache)
            updates += [[number, name, None] for name in before if name not in after]
            updates += [
                [number, name, _tree.flatten(vars(cache)[name], f"a cache's {name}", output)]
                for name in after
                if after[name] != before.get(name)
            ]
        return ["updates", spec, updates] if updates else spec

    def _argument(self, value: Any) -> _tree.Spec | None:
        return ["argument", self._numbers[id(value)]] if id(value) in self._numbers else None

    def _identity(self, value: Any) -> _tree.Spec | None:
        if not isinstance(value, (torch.Tensor, *symbols.SYMBOLIC)):
            return None
        self._alive.append(value)
        return [id(value)]

    def _outline(self, cache: Any) -> dict[str, _tree.Spec]:
        def leaf(path: str, value: Any) -> _tree.Spec | None:
            return self._argument(value) or self._identity(value)

        return {
            name: _tree.flatten(value, f"a cache's {name}", leaf)
            for name, value in _caches.attributes(cache).items()
        }
