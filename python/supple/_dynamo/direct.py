"""Inference on Dynamo's own graph, which spares the seconds that AOTAutograd would take."""

from collections.abc import Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from supple._dynamo import replay, screening, traced
from supple._dynamo.freezing import FrozenPrograms, Run
from supple._dynamo.options import Options
from supple._dynamo.program import Program
from supple._torch.symbols import SYMBOLIC

_STATEMENTS = {
    "__setitem__",
    "setitem",
    "_check",
    "_assert",
    "_assert_async",
    "_log_api_usage_once",
    "aten._assert_async",
    "aten._assert_scalar",
    "aten.sym_constrain_range_for_size",
}
"""The nodes without a value that are known to leave PyTorch's own state alone."""


def suits(graph: GraphModule, example: Sequence[Any]) -> bool:
    """Whether the graph needs nothing of AOTAutograd, as far as can be told before recording."""
    plain = (torch.Tensor, torch.nn.Parameter, *traced.NUMBERS)
    nodes = _operations(graph)
    return (
        all(type(value) in plain for value in example)
        and all(map(_is_plain, nodes))
        and len(set(map(screening.device_of, nodes)) - {None}) <= 1
        and _leaves_autograd_alone(nodes)
    )


def compile_directly(graph: GraphModule, example: Sequence[Any], options: Options) -> Run:
    """Raises CompileError if any of the graph is refused."""
    _inline_fixed_floats(graph)
    held = [node for node in graph.graph.find_nodes(op="get_attr") if _holds_tensor(node)]
    inputs = [*graph.graph.find_nodes(op="placeholder"), *held]
    attributes = list(map(replay.attribute, held))
    example = [v.node.hint if isinstance(v, SYMBOLIC) else v for v in example] + attributes
    weights = {node for node, value in zip(inputs, example, strict=True) if _is_weight(node, value)}
    written = set(filter(traced.was_written, inputs))
    nodes = _operations(graph)
    outputs: Any = graph.graph.output_node().args[0]

    def compile_for(values: Sequence[Any], positions: list[int]) -> Run:
        flexible, frozen = set(inputs) - weights, {inputs[i] for i in positions}
        return Program(
            nodes,
            inputs,
            outputs,
            values,
            options,
            flexible=flexible,
            frozen=frozen,
            written=written,
        ).run

    if options.freeze and (constant := weights - written):
        programs = FrozenPrograms(compile_for, [i for i, n in enumerate(inputs) if n in constant])
        programs.program_for(example)
        run: Run = programs.run
    else:
        run = compile_for(example, [])
    if torch.is_grad_enabled() and any(getattr(v, "requires_grad", False) for v in example):
        # The graph turns gradients off itself, and the views of its results must follow.
        run = torch.no_grad()(run)
    return (lambda *values: run(*values, *attributes)) if attributes else run


def _inline_fixed_floats(graph: GraphModule) -> None:
    """Dynamo passes a float, such as an epsilon, as a tensor even if it guards the value."""
    for node in graph.graph.find_nodes(op="call_method", target="item"):
        value = traced.value_of(node)
        is_passed = getattr(node.args[0].meta.get("grapharg"), "pass_arg_as_tensor", False)
        if is_passed and isinstance(fixed := traced.expression(value), float):
            for user in list(node.users):
                user.args, user.kwargs = map_arg(
                    (user.args, user.kwargs),
                    lambda n: fixed if n is node else n,  # noqa: B023
                )
            graph.graph.erase_node(node)
    graph.recompile()


def _operations(graph: GraphModule) -> list[Node]:
    return [node for node in graph.graph.nodes if node.op.startswith("call_")]


def _holds_tensor(node: Node) -> bool:
    return isinstance(replay.attribute(node), torch.Tensor)


def _is_weight(node: Node, value: Any) -> bool:
    """Dynamo marks a model's buffers as it does tensors whose address is fixed."""
    is_marked = "_dynamo_static_input_type" in node.meta.get("tensor_dict", {})
    return is_marked or isinstance(value, torch.nn.Parameter)


def _is_plain(node: Node) -> bool:
    name = screening.name_of(node)
    if node.op == "call_module" or screening.obstacle(node):
        return False
    if screening.addresses_memory(node) or _changes_metadata(name):
        return False
    home = getattr(node.target, "__module__", None) or ""
    if "functorch" in home or "forward_ad" in home:
        return False
    return traced.value_of(node) is not None or name in _STATEMENTS or replay.switches_mode(node)


def _changes_metadata(name: str) -> bool:
    name = name.removeprefix("aten.")
    if not name.endswith("_") or name.endswith("__") or not hasattr(torch.ops.aten, name):
        return False
    packet = getattr(torch.ops.aten, name)
    tags = (tag for overload in packet.overloads() for tag in getattr(packet, overload).tags)
    return name == "requires_grad_" or torch.Tag.inplace_view in tags


def _leaves_autograd_alone(nodes: list[Node]) -> bool:
    """Whether no gradient is tracked, and the graph ends in the mode that it began in."""
    is_enabled = torch.is_grad_enabled()
    for node in nodes:
        if node.target is torch._C._set_grad_enabled:
            is_enabled = bool(node.args[0])
        tensors = (t for each in (node, *node.all_input_nodes) for t in traced.tensors_of(each))
        if node.kwargs.get("requires_grad") or (
            is_enabled and any(t.requires_grad for t in tensors)
        ):
            return False
    return is_enabled == torch.is_grad_enabled()
