"""Takes each operator to the C++ table, directly or through PyTorch's definitions of it."""

from __future__ import annotations

import contextlib
import functools
from typing import TYPE_CHECKING, Any

import torch
from torch.utils._pytree import tree_leaves, tree_map, tree_map_only

from supple import _core
from supple._torch import symbols
from supple._torch.location import user_line
from supple._torch.placeholder import Placeholder
from supple.errors import CompileError, Error

if TYPE_CHECKING:
    from supple._torch.recording import Recording

_COMPOSITE = torch._C.DispatchKey.CompositeImplicitAutograd
_NEEDS_NUMBERS = "on tensor with symbolic sizes"


class Operators:
    def __init__(self, recording: Recording) -> None:
        self._recording = recording
        self._decomposing: set[Any] = set()

    def dispatch(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if op is torch.ops.aten.size.default:
            # PyTorch's C++ asks this where it cannot work with symbols.
            return [int(size) for size in args[0].shape]
        if op.namespace == "profiler":
            return op(*args, **kwargs)
        name, parameters, defaults, written = _schema(op)
        # With one operand, einsum may give a view, as PyTorch's own definition does here.
        if name is None or (name == "einsum" and len(args[1]) == 1):
            return self._decompose(op, args, kwargs)
        arguments = defaults | dict(zip(parameters, args, strict=False)) | kwargs
        result = self._recording.call(name, **arguments)
        if written:
            if torch.Tag.inplace_view in op.tags and isinstance(args[0], Placeholder):
                args[0].become(result)
            return arguments[written[0]]
        return tuple(result) if len(op._schema.returns) > 1 else result

    def _decompose(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Records an operator that the table lacks through PyTorch's own definitions of it."""
        from torch._decomp import decomposition_table

        # Some definitions end in the operator that they began with.
        if op not in self._decomposing:
            self._decomposing.add(op)
            known = dict(self._recording.unsupported)
            try:
                # PyTorch's reference definitions end in `prims`, each defined by ATen operators.
                reference = getattr(op, "impl_aten", None) or decomposition_table.get(op)
                for definition in (op.decompose, reference):
                    result = self._try_definition(op, definition, args, kwargs)
                    if result is not NotImplemented and len(self._recording.unsupported) == len(
                        known
                    ):
                        # Eager PyTorch runs a composite's definition, but not the table's.
                        if definition != op.decompose:
                            _core.derive_unmodelled_layout(_handles(result), _handles(args))
                        return result
                    self._recording.unsupported = dict(known)
            finally:
                self._decomposing.discard(op)
        self._recording.unsupported.setdefault(f"{op.namespace}.{op._opname}", user_line())
        return self._stand_in(op, args, kwargs)

    def _try_definition(
        self, op: Any, definition: Any, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        # A composite in C++ would hand its own call back to the function mode.
        is_python = definition != op.decompose or _COMPOSITE in op.py_kernels
        functions = torch._C._EnableTorchFunction if is_python else contextlib.nullcontext

        def run(guesses: symbols.Guesses, pinned: bool = False) -> Any:
            given = (
                tree_map_only(Placeholder, self._pinned, (args, kwargs))
                if pinned
                else (args, kwargs)
            )
            try:
                with functions(), self._recording.intercepting(), symbols.guessing(guesses):
                    return definition(*given[0], **given[1])
            except CompileError:
                # An operator that writes may be half done, and so cannot be run again.
                if not (guesses.are_allowed and guesses.were_made) or op._schema.is_mutable:
                    raise
            except RuntimeError as error:
                if _NEEDS_NUMBERS not in str(error) or op._schema.is_mutable or pinned:
                    raise
                return run(guesses, pinned=True)
            return run(symbols.Guesses(are_allowed=False), pinned)

        try:
            return run(symbols.Guesses(are_allowed=True)) if definition else NotImplemented
        except Error:
            raise
        except Exception:
            # If the arguments are at fault, and not the definition, this raises PyTorch's reason.
            self._stand_in(op, args, kwargs)
            return NotImplemented

    def _pinned(self, tensor: Placeholder) -> Any:
        """A view whose sizes are plain numbers, for the definitions that cannot take symbols."""
        for size in (*tensor.shape, *tensor.stride()):
            int(size)
        return self._recording.call("alias", self=tensor)

    def _stand_in(self, op: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Results of the example's shape, so that the run can go on and find what else it lacks."""

        def example(value: Any) -> Any:
            if isinstance(value, Placeholder):
                return torch.ones([example(size) for size in value.shape], dtype=value.dtype)
            if isinstance(value, torch.Tensor):
                return value.clone()
            return value.node.hint if isinstance(value, symbols.SYMBOLIC) else value

        def placeholder(value: Any) -> Any:
            is_tensor = isinstance(value, torch.Tensor)
            return (
                self._recording.call("zeros", size=value.shape, dtype=value.dtype)
                if is_tensor
                else value
            )

        with torch.random.fork_rng(devices=[]):
            return tree_map(placeholder, op(*tree_map(example, args), **tree_map(example, kwargs)))


def _handles(tree: Any) -> list[_core.Tensor]:
    return [leaf.handle for leaf in tree_leaves(tree) if isinstance(leaf, Placeholder)]


@functools.cache
def _schema(op: Any) -> tuple[str | None, list[str], dict[str, Any], list[str]]:
    """Its name if the table has it, its parameters, their defaults, and those that it writes to."""
    parameters = op._schema.arguments
    # Batch normalisation updates its statistics, but they are not its result.
    written = [
        p.name
        for p in parameters
        if p.alias_info and p.alias_info.is_write and not p.name.startswith("running_")
    ]
    known = (
        op.namespace in ("aten", "torchvision")
        and _core.is_supported(op._opname)
        and written in ([], ["self"], ["out"])
    )
    # Schemas give these types' defaults as bare integers, so the table supplies them.
    defaults = {
        p.name: p.default_value
        for p in parameters
        if p.has_default_value() and p.name not in ("dtype", "layout", "memory_format")
    }
    return op._opname if known else None, [p.name for p in parameters], defaults, written
