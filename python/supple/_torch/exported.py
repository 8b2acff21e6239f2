"""An exported program as the source of a module: its graph is replayed on the recorder."""

import itertools
import math
import os
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.export.graph_signature import InputKind, OutputKind
from torch.utils import _pytree as pytree
from torch.utils._sympy.printers import PythonPrinter

from supple._convention import bind, describe
from supple._torch.dimensions import MAX_SIZE, Declarations, Dimension
from supple._torch.location import replaying
from supple._torch.source import TorchSource
from supple.errors import CompileError

# What PyTorch's expressions of sizes may call.
_FUNCTIONS = {"math": math, "torch": torch, "min": torch.sym_min, "max": torch.sym_max}


class ExportedSource(TorchSource):
    takes_new_structures = False

    def __init__(self, program: ExportedProgram | str | os.PathLike[str]) -> None:
        super().__init__(self._replay, None)
        self._program = program = (
            program if isinstance(program, ExportedProgram) else _load(program)
        )
        signature = program.graph_signature
        placeholders = [node for node in program.graph.nodes if node.op == "placeholder"]
        self._declared = [
            node.meta.get("val", getattr(spec.arg, "value", None))
            for node, spec in zip(placeholders, signature.input_specs, strict=True)
            if spec.kind == InputKind.USER_INPUT
        ]
        args, kwargs = pytree.tree_unflatten(
            map(_example, self._declared), program.call_spec.in_spec
        )
        self.own_example = args, kwargs
        names = program.module_call_graph[0].signature.forward_arg_names
        self.positional = list(names or [])
        self._by_position, self._keywords = len(args), list(kwargs)
        self.declarations = self._read_dimensions()

    def _read_dimensions(self) -> Declarations:
        leaves: dict[str, Any] = {}
        args, kwargs = pytree.tree_unflatten(self._declared, self._program.call_spec.in_spec)
        for name, value in bind(self.positional, args, kwargs).items():
            describe(name, pytree.tree_map_only(torch.SymInt, lambda _: 0, value), leaves)
        return {
            path: {
                axis: self._dimension(expression)
                for axis, size in enumerate(value.shape)
                if (expression := _expression(size)) is not None
            }
            for path, value in leaves.items()
            if isinstance(value, torch.Tensor)
        }

    def _dimension(self, expression: Any) -> Dimension:
        if not expression.is_Symbol:
            text = PythonPrinter().doprint(expression)
            return Dimension(
                formula=lambda sizes: eval(text, _FUNCTIONS | sizes),
                roots=tuple(map(self._dimension, sorted(expression.free_symbols, key=str))),
            )
        bounds = self._program.range_constraints[expression]
        # PyTorch gives every range a minimum of 2, which the model never asked for.
        low = int(bounds.lower) if bounds.lower > 2 else 0
        return Dimension(
            str(expression), low, int(bounds.upper) if bounds.upper < MAX_SIZE else MAX_SIZE
        )

    def _replay(self, *args: Any, **kwargs: Any) -> Any:
        program, signature = self._program, self._program.graph_signature
        named = bind(self.positional, args, kwargs)
        in_order = (
            tuple(named.values())[: self._by_position],
            {name: named[name] for name in self._keywords},
        )
        given = pytree.tree_leaves(in_order)
        self._check_guards(named, given)

        held, remaining = {**program.state_dict, **program.constants}, iter(given)
        inputs = {
            spec.arg.name: next(remaining)
            if spec.kind == InputKind.USER_INPUT
            else held[spec.target or ""]
            for spec in signature.input_specs
        }
        results = []
        for spec, value in zip(
            signature.output_specs,
            _Interpreter(program.graph_module).run(*inputs.values()),
            strict=True,
        ):
            if spec.kind == OutputKind.USER_OUTPUT:
                results.append(value)
            elif spec.kind == OutputKind.USER_INPUT_MUTATION:
                inputs[spec.target or ""].copy_(value)
            elif spec.target in held:
                held[spec.target].copy_(value)
            else:
                raise CompileError(f"the program writes to '{spec.target}', which is not supported")
        return pytree.tree_unflatten(results, program.call_spec.out_spec)

    def _check_guards(self, named: dict[str, Any], given: list[Any]) -> None:
        """The graph is valid only under guards that it does not contain."""
        for declared, value in zip(self._declared, given, strict=True):
            if isinstance(declared, (int, float)) and not isinstance(declared, bool):
                _require(value == declared, f"the program was exported for the number {declared}")
        scope = _FUNCTIONS | {"L": _Locals(named, flat_args=given)}
        for guard in self._program._guards_code:
            _require(eval(guard, scope), f"the program was exported only for {guard}")


class _Locals(dict[str, Any]):
    """The arguments as guards name them, which is by the parameters of the original `forward`."""

    def __missing__(self, name: str) -> Any:
        """The program calls the items of `*rest` rest_0, rest_1, and those of `**more` by key."""
        names = (f"{name}_{position}" for position in itertools.count())
        return [self[each] for each in itertools.takewhile(self.__contains__, names)] or self


class _Interpreter(torch.fx.Interpreter):
    def __init__(self, module: torch.fx.GraphModule) -> None:
        super().__init__(module)
        self.extra_traceback = False

    def run_node(self, node: torch.fx.Node) -> Any:
        with replaying(node.meta.get("stack_trace") or "", f"the node '{node.name}'"):
            return super().run_node(node)


def _require(condition: Any, message: str) -> None:
    if isinstance(condition, torch.SymBool):
        condition.node.recorder.require(condition.node.number, message, "a guard")
    elif not condition:
        raise CompileError(message)


def _expression(size: Any) -> Any:
    """None for a size that is fixed."""
    varies = isinstance(size, torch.SymInt) and not size.node.expr.is_number
    return size.node.expr if varies else None


def _example(declared: Any) -> Any:
    if isinstance(declared, torch.Tensor):
        return torch.zeros((), dtype=declared.dtype, device=declared.device).expand(
            [_example(size) for size in declared.shape]
        )
    return int(declared.node.hint) if isinstance(declared, torch.SymInt) else declared


def _load(path: str | os.PathLike[str]) -> ExportedProgram:
    try:
        with open(path, "rb") as file:
            return torch.export.load(file)
    except Exception as error:
        raise CompileError(f"cannot read {path}: {error}") from error
