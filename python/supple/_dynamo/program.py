"""Compiles a run of a graph's nodes into one module, and calls it."""

import contextlib
import operator
import weakref
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch.fx import Node

import supple
from supple._dynamo import replay, traced
from supple._dynamo.aliases import Epilogue, export, inverse
from supple._dynamo.options import Options

_modules: weakref.WeakValueDictionary[Hashable, supple.Module] = weakref.WeakValueDictionary()
"""Dynamo traces a function again for new sizes, and often gets a graph that does the same."""


def forget_modules() -> None:
    _modules.clear()


@dataclass(frozen=True)
class _Argument:
    """How the module takes one input."""

    dtype: Any
    """A Python type for a number."""
    order: tuple[int, ...] | None = None
    """A transposed tensor crosses in its order in memory, and so without a copy."""
    sizes: tuple[int | None, ...] = ()
    """In that order. None is a size that varies."""


class Program:
    """Computes `outputs` from `inputs`. Raises CompileError if the nodes are refused."""

    def __init__(
        self,
        nodes: Sequence[Node],
        inputs: Sequence[Node],
        outputs: Sequence[Node],
        example: Sequence[Any],
        options: Options,
        *,
        flexible: Collection[Node] = (),
        frozen: Collection[Node] = (),
        written: Collection[Node] = (),
    ) -> None:
        """Every size of the `flexible` inputs varies, whatever PyTorch traced. The `frozen` ones
        are compiled in as they are in the example."""
        self._nodes, self._inputs, self._outputs = nodes, inputs, outputs
        self._options = options
        given = dict(zip(inputs, example, strict=True))
        used = {argument for node in nodes for argument in node.all_input_nodes}
        variable = [node for node in inputs if node in used and node not in frozen]
        sizes = _sizes_among(variable)
        passed = [node for node in variable if node not in sizes]
        arguments = [_argument(node, given[node], node in flexible) for node in passed]
        epilogue = Epilogue(nodes, inputs, outputs)
        exported, forms = epilogue.exported, epilogue.exporters()
        # The module outlives this call, and must not keep the caller's tensors alive.
        constants = {node: given[node].detach() for node in frozen}
        autocast = _autocast_in_force()

        def run_nodes(*placeholders: Any) -> tuple[torch.Tensor, ...]:
            values = dict(constants)
            for node, argument, value in zip(passed, arguments, placeholders, strict=True):
                values[node] = value.permute(inverse(argument.order)) if argument.order else value
            values |= {node: values[owner].shape[axis] for node, (owner, axis) in sizes.items()}
            with _autocast_restored(autocast):
                replay.record(nodes, values)
            return tuple(export(values[n], *form) for n, form in zip(exported, forms, strict=True))

        self._select = _selector([inputs.index(node) for node in passed], arguments)
        self._finish = epilogue.function()
        key = None
        if not frozen:
            numbers: dict[Node, Hashable] = {node: i for i, node in enumerate(passed)}
            numbers |= {node: (numbers[owner], axis) for node, (owner, axis) in sizes.items()}
            spelling = replay.spelling(nodes, numbers)
            results = tuple(numbers[node] for node in exported)
            key = (spelling, tuple(arguments), results, tuple(forms), autocast, options)
        module = _modules.get(key)
        if module is None:
            module = supple.compile(
                run_nodes,
                tuple(self._select(example)),
                dynamic_shapes=[_dynamic_shape(argument) for argument in arguments],
                threads=options.threads,
                target=options.target,
            )
            if key is not None:
                _modules[key] = module
        self._module = module
        self._written = [inputs.index(node) for node in written]

    def run(self, *inputs: Any) -> tuple[Any, ...]:
        try:
            results = self._module(*self._select(inputs))
        except supple.InputError as error:
            refusal = error
        else:
            if self._written:
                # Autograd learns from this that a tensor which it saved has changed.
                torch.autograd.graph.increment_version([inputs[i] for i in self._written])
            return self._finish(results, *inputs)
        # A refused call has changed nothing. If the model itself is at fault, PyTorch now raises
        # the error that its users expect.
        self._options.allow_fallback(refusal)
        values = dict(zip(self._inputs, inputs, strict=True))
        replay.run(self._nodes, values)
        self._options.fall_back("a call that its module refused", refusal, len(self._nodes))
        return tuple(replay.look_up(values, node) for node in self._outputs)


def _sizes_among(inputs: Sequence[Node]) -> dict[Node, tuple[Node, int]]:
    """The numbers that are sizes of the tensors, each with a tensor and an axis."""
    owners: dict[Any, tuple[Node, int]] = {}
    for node in filter(traced.is_tensor, inputs):
        for axis, size in enumerate(traced.value_of(node).shape):
            if not isinstance(found := traced.expression(size), int):
                owners.setdefault(found, (node, axis))
    symbols = {n: traced.expression(traced.value_of(n)) for n in filter(traced.is_number, inputs)}
    return {node: owners[symbol] for node, symbol in symbols.items() if symbol in owners}


def _argument(node: Node, example: Any, is_flexible: bool) -> _Argument:
    if not isinstance(example, torch.Tensor):
        return _Argument(type(example))
    fake = traced.value_of(node) if traced.is_tensor(node) else example
    order = traced.memory_order(fake)
    sizes = [traced.expression(fake.shape[axis]) for axis in order or range(fake.dim())]
    fixed = tuple(size if isinstance(size, int) and not is_flexible else None for size in sizes)
    return _Argument(example.dtype, order, fixed)


def _dynamic_shape(argument: _Argument) -> dict[int, Any] | None:
    varying = [axis for axis, size in enumerate(argument.sizes) if size is None]
    return dict.fromkeys(varying, torch.export.Dim.DYNAMIC) or None


def _selector(
    positions: list[int], arguments: list[_Argument]
) -> Callable[[Sequence[Any]], Sequence[Any]]:
    """Takes a program's inputs to its module's."""
    orders = [(i, argument.order) for i, argument in enumerate(arguments) if argument.order]
    if len(positions) > 1 and not orders:
        return operator.itemgetter(*positions)

    def select(inputs: Sequence[Any]) -> list[Any]:
        selected = [inputs[position] for position in positions]
        for i, order in orders:
            selected[i] = selected[i].permute(order)
        return selected

    return select


_Autocast = tuple[tuple[str, torch.dtype], ...]


def _autocast_in_force() -> _Autocast:
    devices = filter(torch.is_autocast_enabled, ("cpu", "cuda"))
    return tuple((device, torch.get_autocast_dtype(device)) for device in devices)


def _autocast_restored(autocast: _Autocast) -> contextlib.ExitStack:
    """A recording starts without autocast, but the graph was traced under the caller's."""
    stack = contextlib.ExitStack()
    for device, dtype in autocast:
        stack.enter_context(torch.autocast(device, dtype))
    return stack
