"""Keeps the programs that have weights compiled in, each for the weights that it was made from."""

import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

Run = Callable[..., tuple[Any, ...]]


@dataclass
class _Frozen:
    run: Run
    positions: list[int]
    """Of the inputs that are compiled in."""
    watched: list[int]
    """Those of them that have a version counter, which inference tensors lack."""
    versions: list[int]
    references: list[Any]


class FrozenPrograms:
    """Dynamo gives one graph to all models of a class, so their weights must be told apart."""

    def __init__(
        self, compile_for: Callable[[Sequence[Any], list[int]], Run], weights: list[int]
    ) -> None:
        """`compile_for` takes inputs, and the positions of those to freeze."""
        self._compile_for, self._weights = compile_for, weights
        self._programs: dict[tuple[int, ...], _Frozen] = {}

    def run(self, *inputs: Any) -> tuple[Any, ...]:
        return self.program_for(inputs)(*inputs)

    def program_for(self, inputs: Sequence[Any]) -> Run:
        key = tuple([id(inputs[i]) for i in self._weights])
        frozen = self._programs.get(key)
        if frozen is None:
            return self._add(key, inputs, self._weights)
        versions = [inputs[i]._version for i in frozen.watched]
        if versions == frozen.versions:
            return frozen.run
        # What changed once, such as a buffer that another graph writes, will change again.
        pairs = zip(frozen.watched, frozen.versions, versions, strict=True)
        changed = {i for i, before, now in pairs if before != now}
        return self._add(key, inputs, [i for i in frozen.positions if i not in changed])

    def _add(self, key: tuple[int, ...], inputs: Sequence[Any], positions: list[int]) -> Run:
        run = self._compile_for(inputs, positions)
        watched = [i for i in positions if not inputs[i].is_inference()]
        # Once a weight is gone, another tensor may get its identity.
        references = [
            weakref.ref(inputs[i], lambda _: self._programs.pop(key, None)) for i in self._weights
        ]
        versions = [inputs[i]._version for i in watched]
        self._programs[key] = _Frozen(run, positions, watched, versions, references)
        return run
