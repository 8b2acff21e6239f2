"""Runs nodes of a graph: on placeholders to record them, or on tensors in PyTorch."""

import contextlib
import functools
import operator
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.utils._python_dispatch import _get_current_dispatch_mode

from supple._torch.location import replaying, user_line
from supple.errors import CompileError

Values = dict[Node, Any]

_AUTOGRAD_SWITCHES = (
    torch._C._set_grad_enabled,
    torch.autograd.grad_mode._enter_inference_mode,
    torch.autograd.grad_mode._exit_inference_mode,
)
_MODE_ENTRIES: dict[Any, Any] = {
    torch.amp.autocast_mode._enter_autocast: torch.amp.autocast_mode._exit_autocast,
    torch.autograd.grad_mode._enter_inference_mode: torch.autograd.grad_mode._exit_inference_mode,
}
_IN_ATEN: dict[str, Callable[..., Any]] = {
    "prims.convert_element_type.default": lambda x, dtype: x.to(dtype, copy=True),
    "prims.fma.default": lambda a, b, c: a * b + c,
}
"""What PyTorch's own passes put into graphs, in terms that the table has."""
_PLAIN = (type(None), type(...), bool, int, float, str, torch.dtype, torch.device, torch.layout)


class UnsupportedNodeError(CompileError):
    def __init__(self, message: str, node: Node | None = None) -> None:
        super().__init__(message)
        self.node = node


def switches_mode(node: Node) -> bool:
    return node.target in (*_AUTOGRAD_SWITCHES, *_MODE_ENTRIES, *_MODE_ENTRIES.values())


def attribute(node: Node) -> Any:
    return operator.attrgetter(str(node.target))(node.graph.owning_module)


def look_up(values: Values, node: Node) -> Any:
    return attribute(node) if node.op == "get_attr" and node not in values else values[node]


def evaluate(node: Node, values: Values, instead: Callable[..., Any] | None = None) -> Any:
    args: Any
    args, kwargs = map_arg((node.args, node.kwargs), functools.partial(look_up, values))
    if callable(node.target):
        return (instead or node.target)(*args, **kwargs)
    return getattr(args[0], node.target)(*args[1:], **kwargs)


@contextlib.contextmanager
def _modes_restored(values: Values) -> Iterator[None]:
    """A graph enters and leaves modes by separate nodes, so an error in between leaves them on."""
    with torch.set_grad_enabled(torch.is_grad_enabled()):
        try:
            yield
        except BaseException:
            for node in reversed(values):
                if node.target in _MODE_ENTRIES and not any(user in values for user in node.users):
                    _MODE_ENTRIES[node.target](values[node])
            raise


def run(nodes: Sequence[Node], values: Values) -> None:
    """Adds each node's value, as PyTorch computes it, to `values`."""
    with _modes_restored(values):
        for node in nodes:
            values[node] = evaluate(node, values)


def record(nodes: Sequence[Node], values: Values) -> None:
    """Adds each node's placeholder to `values`, and stops at the first that is refused."""
    with _modes_restored(values):
        for node in nodes:
            # Nothing here has a gradient, and the recorder sets these for itself.
            if node.target not in _AUTOGRAD_SWITCHES:
                values[node] = _record_node(node, values)


def _record_node(node: Node, values: Values) -> Any:
    mode: Any = _get_current_dispatch_mode()
    with replaying(node.meta.get("stack_trace") or "", f"the node '{node.name}'"):
        try:
            return evaluate(node, values, _IN_ATEN.get(str(node.target)))
        except Exception as error:
            raise UnsupportedNodeError(str(error) or type(error).__name__, node) from None
        finally:
            # The recorder would go on with a stand-in for an operator that it lacks.
            if lacking := list(mode.recording.unsupported):
                mode.recording.unsupported.clear()
                raise UnsupportedNodeError(f"{lacking[0]} at {user_line()} is not supported", node)


def spelling(nodes: Iterable[Node], numbers: dict[Node, Hashable]) -> Hashable:
    """Equal for two runs of nodes that do the same. `numbers` has the inputs, and gets the rest."""

    def spell(value: Any) -> Hashable:
        if not isinstance(value, Node):
            # Text tells 1 from 1.0 and True, and 0.0 from -0.0.
            return (
                repr(value) if isinstance(value, (*_PLAIN, torch.memory_format)) else _Same(value)
            )
        if value in numbers:
            return ("node", numbers[value])
        found = attribute(value)
        return spelling(found.graph.nodes, {}) if isinstance(found, GraphModule) else _Same(found)

    def structure(value: Any) -> Hashable:
        if isinstance(value, slice):
            return ("slice", structure((value.start, value.stop, value.step)))
        if isinstance(value, dict):
            return ("dict", structure(list(value.items())))
        if isinstance(value, (tuple, list)):
            return (isinstance(value, list), *map(structure, value))
        return spell(value)

    lines = []
    for node in nodes:
        if node.op != "get_attr":
            target = None if node.op == "placeholder" else node.target
            lines.append((node.op, target, structure((node.args, node.kwargs))))
            numbers[node] = len(numbers)
    return tuple(lines)


class _Same:
    """Compares an object by identity, and keeps it alive so that the identity stays its own."""

    def __init__(self, value: object) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Same) and other.value is self.value
