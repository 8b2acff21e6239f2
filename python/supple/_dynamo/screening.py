"""What can be told of a node without recording it."""

import functools
from typing import Any

import torch
from torch.fx import Node

from supple import _complex, _core
from supple._dynamo import traced
from supple.errors import InputError

_CONTROL_FLOW = ("cond", "while_loop")


def name_of(node: Node) -> str:
    target: Any = node.target
    if isinstance(target, torch._ops.HigherOrderOperator):
        # AOTAutograd wraps an operator that has effects.
        wrapped = [each for each in node.args if isinstance(each, torch._ops.OpOverload)]
        target = wrapped[0] if wrapped else target.name()
    if isinstance(target, torch._ops.OpOverload):
        target = target.overloadpacket
    is_operator = isinstance(target, (str, torch._ops.OpOverloadPacket))
    return str(target) if is_operator else getattr(target, "__name__", str(target))


def obstacle(node: Node) -> str | None:
    """Why the node must not even be tried on the recorder.

    The recorder runs an unknown operator on made-up values, and a user's own may have effects.
    """
    name = name_of(node)
    if isinstance(node.target, torch._ops.HigherOrderOperator) and name not in _CONTROL_FLOW:
        return f"{name} is not supported"
    if isinstance(node.target, (torch._ops.OpOverload, torch._ops.OpOverloadPacket)):
        library, _, operator = name.partition(".")
        is_known = library == "torchvision" and _core.is_supported(operator)
        if library not in ("aten", "prims") and not is_known:
            return f"{name} is not supported"
    tensors = [t for each in (node, *node.all_input_nodes) for t in traced.tensors_of(each)]
    for tensor in tensors:
        if tensor.layout != torch.strided or tensor.is_nested or not _is_supported(tensor.dtype):
            return f"{name} on {tensor.dtype} in the layout {tensor.layout} is not supported"
    devices = {str(tensor.device) for tensor in tensors}
    if len(devices) > 1 or any(tensor.device.type not in ("cpu", "cuda") for tensor in tensors):
        return f"{name} on {' and '.join(sorted(devices))} is not supported"
    return None


def addresses_memory(node: Node) -> bool:
    """Whether its meaning rests on strides and offsets, which a module's inputs do not have."""
    return "_strided" in name_of(node)


def device_of(node: Node) -> torch.device | None:
    tensors = (t for each in (node, *node.all_input_nodes) for t in traced.tensors_of(each))
    return next((tensor.device for tensor in tensors), None)


@functools.cache
def _is_supported(dtype: torch.dtype) -> bool:
    try:
        _core.Held(_complex.as_pairs(torch.empty(0, dtype=dtype, device="cpu")))
    except InputError:
        return False
    return True
