"""Gives a module's results the aliasing and the strides that PyTorch's would have.

A module returns fresh contiguous tensors. So it is asked only for the tensors that own their
memory, each with its axes in PyTorch's order in memory. The views are then taken in PyTorch.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch.fx import Graph, GraphModule, Node

from supple._dynamo import traced
from supple._dynamo.replay import attribute

_NUMBER_TYPES: dict[type, torch.dtype] = {
    **dict.fromkeys([bool, torch.SymBool], torch.bool),
    **dict.fromkeys([int, torch.SymInt], torch.int64),
    **dict.fromkeys([float, torch.SymFloat], torch.float64),
}


def inverse(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


class Epilogue:
    """The way from a module's results to the values of `outputs`."""

    def __init__(
        self, nodes: Sequence[Node], inputs: Sequence[Node], outputs: Sequence[Node]
    ) -> None:
        self.exported: list[Node] = []
        """The nodes whose values the module must return."""
        self._graph = Graph()
        self._results = self._graph.placeholder("results")
        self._made = {node: self._graph.placeholder(f"input_{i}") for i, node in enumerate(inputs)}
        self._first_with: dict[int, Node] = {}
        for node in (*inputs, *nodes):
            if isinstance(node.meta.get("example_value"), torch.Tensor):
                self._first_with.setdefault(id(traced.value_of(node)), node)
        self._inside = set(nodes)
        self._graph.output(tuple(map(self._make, outputs)))

    def function(self) -> Callable[..., tuple[Any, ...]]:
        """It takes the module's results, and then the inputs."""
        return GraphModule(torch.nn.Module(), self._graph).forward

    def exporters(self) -> list[tuple[Any, ...]]:
        """For each exported node, the arguments with which `export` makes a result of its value."""
        return [_form(traced.value_of(node)) for node in self.exported]

    def _make(self, node: Node) -> Any:
        if node not in self._made:
            self._made[node] = self._derive(node)
        return self._made[node]

    def _derive(self, node: Node) -> Any:
        value = traced.value_of(node)
        # In Dynamo's graphs an in-place operator returns its very argument, and must not run twice.
        if (first := self._first_with.get(id(value), node)) is not node:
            return self._make(first)
        if node not in self._inside:
            return attribute(node)
        is_arithmetic = traced.is_number(node) and all(map(traced.is_number, node.all_input_nodes))
        if is_arithmetic or traced.is_view(node):
            return self._graph.node_copy(node, self._make)
        if value is None:
            return None
        result = self._graph.call_function(operator.getitem, (self._results, len(self.exported)))
        self.exported.append(node)
        if isinstance(value, torch.Tensor):
            order = traced.memory_order(value)
            return self._graph.call_method("permute", (result, inverse(order))) if order else result
        numbers = self._graph.call_method("tolist", (result,))
        if isinstance(value, torch.Size):
            return self._graph.call_function(torch.Size, (numbers,))
        return numbers


def _form(value: Any) -> tuple[Any, ...]:
    if isinstance(value, torch.Tensor):
        return value.dtype, traced.memory_order(value)
    return _NUMBER_TYPES.get(type(value), torch.int64), None


def export(value: Any, dtype: torch.dtype, order: tuple[int, ...] | None) -> torch.Tensor:
    if value is None:
        # The table leaves out results that PyTorch gives as empty tensors.
        return torch.zeros(0, dtype=dtype)
    if not isinstance(value, torch.Tensor):
        is_sizes = isinstance(value, (tuple, list))
        return torch.tensor(value, dtype=dtype) if is_sizes else torch.full((), value, dtype=dtype)
    return (value.permute(order) if order else value).to(dtype)
