"""What PyTorch's tracing left on a graph's nodes: fake values, and what shares memory with what.

Nothing here may ask a symbolic size for its value, because that would add a guard.
"""

import operator
from collections.abc import Iterable
from typing import Any

import torch
from torch.fx import Node
from torch.utils._pytree import tree_leaves

from supple._torch.symbols import SYMBOLIC

NUMBERS = (bool, int, float, *SYMBOLIC)


def value_of(node: Node) -> Any:
    """Dynamo and AOTAutograd keep it under different names."""
    return node.meta.get("example_value", node.meta.get("val"))


def tensors_of(node: Node) -> list[torch.Tensor]:
    return [leaf for leaf in tree_leaves(value_of(node)) if isinstance(leaf, torch.Tensor)]


def is_tensor(node: Node) -> bool:
    return isinstance(value_of(node), torch.Tensor)


def is_number(node: Node) -> bool:
    return isinstance(value_of(node), NUMBERS)


def is_item(node: Node) -> bool:
    """Whether it picks from a tuple that another node returned."""
    return node.target is operator.getitem and isinstance(
        value_of(node.all_input_nodes[0]) if node.all_input_nodes else None, (tuple, list)
    )


def is_view(node: Node) -> bool:
    """Whether every tensor that it gives lies in the memory of its arguments."""
    if is_item(node):
        return is_view(node.all_input_nodes[0])
    taken = _storages(t for argument in node.all_input_nodes for t in tensors_of(argument))
    given = _storages(tensors_of(node))
    return bool(given) and given <= taken


def was_written(node: Node) -> bool:
    """Whether the graph advances this input's version counter."""
    return any(not t.is_inference() and t._version > 0 for t in tensors_of(node))


def expression(size: Any) -> Any:
    """A SymPy expression, or the plain number where it is fixed."""
    if not isinstance(size, SYMBOLIC):
        return size
    found = size.node.expr
    return size.node.pytype(found) if found.is_number else found


def memory_order(tensor: torch.Tensor) -> tuple[int, ...] | None:
    """The axes from outermost to innermost, or None if they are in their own order."""
    strides = [_typical(stride) for stride in tensor.stride()]
    telling = [s for s, size in zip(strides, tensor.shape, strict=True) if _typical(size) != 1]
    if 0 in telling or telling == sorted(telling, reverse=True):
        return None
    return tuple(sorted(range(len(strides)), key=lambda axis: -strides[axis]))


def is_dense(tensor: torch.Tensor) -> bool:
    """Whether its elements fill their memory from its start, in some order."""
    expected = 1
    for stride, size in sorted(
        zip(map(_typical, tensor.stride()), map(_typical, tensor.shape), strict=True)
    ):
        if size > 1 and stride != expected:
            return False
        expected *= max(size, 1)
    return bool(expression(tensor.storage_offset()) == 0)


def _typical(size: Any) -> int:
    found = expression(size)
    if isinstance(found, int):
        return found
    # Only the order of strides matters, and large sizes show it.
    return int(found.subs(dict.fromkeys(found.free_symbols, 1 << 12)))


def _storages(tensors: Iterable[torch.Tensor]) -> set[int]:
    return {t.untyped_storage()._cdata if t.layout == torch.strided else id(t) for t in tensors}
