"""Reads `dynamic_shapes`, in the form that `torch.export` takes."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from supple._torch.recording import Recording
from supple.errors import CompileError

MAX_SIZE = 2**62


@dataclass
class Dimension:
    """What is declared of one dimension that varies."""

    name: str | None = None
    """Dimensions with one name have one size."""
    low: int = 0
    high: int = MAX_SIZE
    formula: Any = None
    """For a derived dimension: its size, from a mapping of names to sizes."""
    roots: tuple["Dimension", ...] = ()
    """The named dimensions that the formula reads."""


Declarations = dict[str, dict[int, Dimension]]
"""By the path of each tensor, and then by axis. What is not listed is fixed."""


def read_dynamic_shapes(dynamic_shapes: Any, arguments: dict[str, Any]) -> Declarations:
    declarations: Declarations = {}

    def visit(path: str, value: Any, spec: Any) -> None:
        if spec is None:
            return
        entries = dict(spec if isinstance(spec, Mapping) else enumerate(spec))
        if hasattr(value, "shape"):
            if any(not -value.ndim <= axis < value.ndim for axis in entries):
                raise CompileError(
                    f"dynamic_shapes names a dimension that '{path}', of rank {value.ndim}, lacks"
                )
            dimensions = {axis % value.ndim: _dimension(dim) for axis, dim in entries.items()}
            declarations[path] = {axis: dim for axis, dim in dimensions.items() if dim}
            return
        for key, child in entries.items():
            visit(f"{path}.{key}", value[key], child)

    try:
        if not isinstance(dynamic_shapes, Mapping):
            dynamic_shapes = dict(zip(arguments, dynamic_shapes, strict=True))
        for name, spec in dynamic_shapes.items():
            visit(name, arguments[name], spec)
    except (LookupError, TypeError, ValueError) as error:
        raise CompileError(
            f"dynamic_shapes does not match the arguments ({', '.join(arguments)}): {error!r}"
        ) from None
    return declarations


def _dimension(dim: Any) -> Dimension | None:
    if (
        dim is None
        or isinstance(dim, int)
        or getattr(getattr(dim, "type", None), "name", "") == "STATIC"
    ):
        return None
    low, high = (getattr(dim, bound, None) for bound in ("min", "max"))
    result = Dimension(
        low=low if isinstance(low, int) else 0, high=high if isinstance(high, int) else MAX_SIZE
    )
    if hasattr(dim, "root"):
        result.formula = lambda sizes: dim.fn(sizes[dim.root.__name__])
        result.roots = tuple(filter(None, [_dimension(dim.root)]))
    else:
        result.name = getattr(dim, "__name__", None)
    return result


def require_declared(
    recording: Recording, declarations: Declarations, inputs: dict[str, Any]
) -> None:
    """Makes every call check the ranges and relations that were declared."""
    declared = [
        (path, axis, dim)
        for path, axes in declarations.items()
        if path in inputs
        for axis, dim in axes.items()
    ]
    named = {
        dim.name: inputs[path].shape[axis] for path, axis, dim in reversed(declared) if dim.name
    }
    for path, axis, dim in declared:
        size = inputs[path].shape[axis]
        conditions = _within_range(size, dim, "")
        if dim.name:
            conditions.append((size == named[dim.name], f"the size of '{dim.name}'"))
        for root in dim.roots:
            if root.name and root.name not in named:
                named[root.name] = _solve(dim, root.name, named, size)
                conditions += _within_range(named[root.name], root, "derived from a size of ")
        if dim.formula:
            conditions.append((size == dim.formula(named), "the size that it is derived to have"))
        for condition, words in conditions:
            recording.recorder.require(
                recording.to_core(condition), f"dimension {axis} must be {words}", f"input '{path}'"
            )


def _within_range(size: Any, dim: Dimension, prefix: str) -> list[tuple[Any, str]]:
    conditions = [(size >= dim.low, f"{prefix}at least {dim.low}")]
    if dim.high < MAX_SIZE:
        conditions.append((size <= dim.high, f"{prefix}at most {dim.high}"))
    return conditions


def _solve(dim: Dimension, root: str, named: dict[str, Any], size: Any) -> Any:
    """The value of a root that no input has. PyTorch derives only a * root + b from those."""
    offset, at_one = (dim.formula(named | {root: value}) for value in (0, 1))
    return (size - offset) // (at_one - offset)
