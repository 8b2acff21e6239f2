"""The general way: AOTAutograd makes pure forward and backward graphs, and applies the writes."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import GraphModule

from supple._dynamo import traced
from supple._dynamo.options import Options
from supple._dynamo.splitting import SplitGraph
from supple.errors import InputError


def compile_functionally(
    graph: GraphModule, example: Sequence[Any], options: Options
) -> Callable[..., Any]:
    inputs = graph.graph.find_nodes(op="placeholder")
    written = [i for i, node in enumerate(inputs) if traced.was_written(node)]
    operators = sum(node.op.startswith("call_") for node in graph.graph.nodes)

    def compile_part(part: GraphModule, _: Any) -> SplitGraph:
        context = torch._guards.TracingContext.try_get()
        if context and context.fw_metadata:
            # Saved tensors are never overwritten here, so `retain_graph=True` need not be refused.
            context.fw_metadata.bw_donated_idxs = []
        return SplitGraph(part, options)

    compiled: Callable[..., Any] = aot_autograd(
        fw_compiler=compile_part, partition_fn=min_cut_rematerialization_partition
    )(graph, example)
    if not written:
        return compiled

    def run(*values: Any) -> Any:
        # Nothing guards the assumption on which the writes were made pure.
        if (position := _overlapping(values, written)) is None:
            return compiled(*values)
        name = inputs[position].name
        reason = InputError(f"the model writes to '{name}', which shares memory with another input")
        options.fall_back("a call whose inputs overlap", reason, operators)
        return graph(*values)

    return run


def _overlapping(values: Sequence[Any], written: list[int]) -> int | None:
    """The position of a written tensor that may have elements in common with another."""
    storages = {
        i: value.untyped_storage()._cdata
        for i, value in enumerate(values)
        if type(value) in (torch.Tensor, torch.nn.Parameter) and value.layout == torch.strided
    }
    uses = Counter(storages.values())
    for position in written:
        if uses[storages.get(position)] > 1:
            start, end = _extent(values[position])
            sharing = (i for i, s in storages.items() if s == storages[position] and i != position)
            if any(max(start, a) < min(end, b) for a, b in (_extent(values[i]) for i in sharing)):
                return position
    return None


def _extent(tensor: torch.Tensor) -> tuple[int, int]:
    """The addresses of its first byte, and of the one after its last."""
    last = sum((size - 1) * step for size, step in zip(tensor.shape, tensor.stride(), strict=True))
    start = tensor.data_ptr()
    return start, start + (last + 1) * tensor.element_size() * (tensor.numel() > 0)
