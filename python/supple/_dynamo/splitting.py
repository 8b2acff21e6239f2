"""Runs a graph from AOTAutograd as compiled programs, with PyTorch's operators in between.

Such a graph writes to nothing, so it can be cut anywhere.
"""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from supple._dynamo import replay, screening, traced
from supple._dynamo.options import Options
from supple._dynamo.program import Program
from supple.errors import CompileError

_WITHOUT_ARITHMETIC = ("aten.as_strided", "aten.empty_strided", "aten.new_empty_strided")
"""PyTorch makes these views and allocations, as it does the views among a program's results."""


@dataclass
class _Step:
    run: Callable[..., Sequence[Any]]
    inputs: list[Node]
    outputs: list[Node]
    spent: list[Node]
    """The inputs that nothing later needs."""


class SplitGraph:
    """The first call finds the steps, so that each is compiled with real arguments."""

    def __init__(self, graph: GraphModule, options: Options) -> None:
        self._boxed_call = True
        """AOTAutograd then passes a list to empty, so that saved tensors are freed early."""
        self._graph, self._options = graph, options
        self._inputs = graph.graph.find_nodes(op="placeholder")
        self._constants = {
            node: value
            for node in graph.graph.find_nodes(op="get_attr")
            if isinstance(value := replay.attribute(node), torch.Tensor)
        }
        self._results = graph.graph.output_node().args[0]
        self._remaining = _with_items_adjacent(graph)
        self._steps: list[_Step] = []
        self._refused: set[Any] = set()
        addressing = filter(screening.addresses_memory, self._remaining)
        self._addressed = {_owner(each) for node in addressing for each in node.all_input_nodes[:1]}
        self._lock = threading.Lock()

    def __call__(self, inputs: list[Any]) -> Any:
        values = self._constants | dict(zip(self._inputs, inputs, strict=True))
        inputs.clear()
        position = 0
        # The casts that autocast asked for are in the graph already.
        with torch._C._DisableAutocast():
            while self._remaining or position < len(self._steps):
                if position == len(self._steps):
                    with self._lock:
                        if self._remaining and position == len(self._steps):
                            self._add_step(values)
                    continue
                step = self._steps[position]
                results = step.run(*map(values.__getitem__, step.inputs))
                values.update(zip(step.outputs, results, strict=True))
                for node in step.spent:
                    del values[node]
                position += 1
        return map_arg(self._results, values.__getitem__)

    def _add_step(self, values: replay.Values) -> None:
        first = self._remaining[0]
        if screening.name_of(first) in _WITHOUT_ARITHMETIC:
            return self._add_pytorch_step(first, None)
        nodes = self._candidates()
        reason = CompileError(self._obstacle(first) or "")
        while nodes:
            inputs, outputs = self._boundary(nodes)
            try:
                program = Program(
                    nodes, inputs, outputs, [values[n] for n in inputs], self._options
                )
                return self._append(nodes, program.run)
            except CompileError as error:
                reason = CompileError(str(error))
                if (node := getattr(error, "node", None)) is None:
                    # No node is to blame, and halving finds the one that matters.
                    node = nodes[len(nodes) // 2]
                else:
                    self._refused.add(node.target)
                while traced.is_item(node):
                    node = node.all_input_nodes[0]
                nodes = nodes[: nodes.index(node)]
        self._add_pytorch_step(first, reason)

    def _obstacle(self, node: Node) -> str | None:
        # A module packs what it takes and gives, which would move the elements addressed.
        exact = node.all_input_nodes[:1] if screening.addresses_memory(node) else []
        exact += [node] if node in self._addressed else []
        if not all(traced.is_dense(tensor) for each in exact for tensor in traced.tensors_of(each)):
            return f"{screening.name_of(node)} with gaps between its elements is not supported"
        return screening.obstacle(node)

    def _candidates(self) -> list[Node]:
        """As many of the next nodes as are likely to compile together."""
        nodes: list[Node] = []
        device = None
        for node in self._remaining:
            if not traced.is_item(node):
                own = screening.device_of(node)
                device = device or own
                # Only at a cut is a tensor sure to be laid out as it was traced.
                starts_step = screening.addresses_memory(node) or node.target in self._refused
                if (starts_step and nodes) or self._obstacle(node) or own not in (None, device):
                    break
            nodes.append(node)
        return nodes

    def _add_pytorch_step(self, node: Node, reason: CompileError | None) -> None:
        """With a reason, it is a fallback."""
        nodes = [node]
        for later in self._remaining[1:]:
            if not traced.is_item(later):
                break
            nodes.append(later)
        inputs, outputs = self._boundary(nodes)
        name = screening.name_of(node)

        def run(*given: Any) -> list[Any]:
            if reason:
                self._options.fall_back(name, reason)
            values = dict(zip(inputs, given, strict=True))
            replay.run(nodes, values)
            return [values[each] for each in outputs]

        self._append(nodes, run)

    def _boundary(self, nodes: list[Node]) -> tuple[list[Node], list[Node]]:
        inside = set(nodes)
        taken = dict.fromkeys(argument for node in nodes for argument in node.all_input_nodes)
        inputs = [
            n for n in taken if n not in inside and (n.op != "get_attr" or n in self._constants)
        ]
        return inputs, [node for node in nodes if not inside.issuperset(node.users)]

    def _append(self, nodes: list[Node], run: Callable[..., Sequence[Any]]) -> None:
        inputs, outputs = self._boundary(nodes)
        remaining = self._remaining[len(nodes) :]
        later = {*remaining, self._graph.graph.output_node()}
        self._steps.append(
            _Step(run, inputs, outputs, [n for n in inputs if later.isdisjoint(n.users)])
        )
        self._remaining = remaining


def _owner(node: Node) -> Node:
    """The node that made the memory in which this one's value lies."""
    while traced.is_view(node):
        node = node.all_input_nodes[0]
    return node


def _with_items_adjacent(graph: GraphModule) -> list[Node]:
    """The operations in an order in which no tuple has to cross a cut."""
    ordered: list[Node] = []

    def add(node: Node) -> None:
        ordered.append(node)
        for user in filter(traced.is_item, node.users):
            add(user)

    for node in graph.graph.nodes:
        if node.op.startswith("call_") and not traced.is_item(node):
            add(node)
    return ordered
