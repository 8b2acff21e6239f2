"""torch.cond and torch.while_loop: their functions are recorded as regions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from supple._torch.location import user_line
from supple.errors import CompileError

if TYPE_CHECKING:
    from supple._torch.recording import Recording

Function = Callable[..., Any]


def _cond(
    recording: Recording, predicate: Any, then: Function, otherwise: Function, operands: Any
) -> Any:
    layouts = []

    def side(function: Function) -> Callable[[], Any]:
        def record() -> Any:
            leaves, structure = tree_flatten(function(*operands))
            layouts.append((structure, [leaf is None for leaf in leaves]))
            if layouts[0] != layouts[-1]:
                raise CompileError(f"{user_line()}: the branches' results differ in structure")
            return recording.to_core([leaf for leaf in leaves if leaf is not None])

        return record

    results = recording.recorder.cond(
        recording.to_core(predicate), side(then), side(otherwise), user_line()
    )
    values, (structure, absent) = iter(_wrapped(recording, results)), layouts[0]
    return tree_unflatten([None if is_none else next(values) for is_none in absent], structure)


def _while_loop(
    recording: Recording,
    condition: Function,
    body: Function,
    carried: Sequence[Any],
    additional: Sequence[Any],
) -> Any:
    def run(function: Function, values: list[Any]) -> Any:
        return function(*_wrapped(recording, values), *additional)

    results = recording.recorder.while_loop(
        recording.to_core(carried),
        lambda values: recording.to_core(run(condition, values)),
        lambda values: recording.to_core(tree_leaves(run(body, values))),
        user_line(),
    )
    return tuple(_wrapped(recording, results))


def _wrapped(recording: Recording, values: list[Any]) -> Any:
    with torch._C._DisableTorchDispatch(), torch._C.DisableTorchFunction():
        return recording.from_core(values)


CONTROL_FLOW: dict[str, Function] = {"cond": _cond, "while_loop": _while_loop}
