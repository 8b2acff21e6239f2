"""Nested arguments and results as a list of leaves, and a description that is plain JSON."""

import dataclasses
import importlib
import sys
from collections import OrderedDict
from collections.abc import Callable, Iterator, Mapping
from typing import Any

Spec = list[Any]
"""[kind] for a leaf, ["constant", value], or [kind, class name, [[key, spec], ...]]."""

TENSOR: Spec = ["tensor"]
MAX_DEPTH = 64


def flatten(value: Any, path: str, leaf: Callable[[str, Any], Spec | None], depth: int = 0) -> Spec:
    """`leaf` sees each value with its path, and returns a spec if it takes it as a leaf.

    Raises TypeError for a value that cannot be described.
    """
    if spec := leaf(path, value):
        return spec
    if value is None or isinstance(value, (bool, int, float, str)):
        # Text compares equal to itself where NaN would not, and tells 1 from True.
        return [
            "constant",
            type(value).__name__,
            repr(value) if isinstance(value, float) else value,
        ]
    if depth == MAX_DEPTH:
        raise TypeError(f"{path} is nested more than {MAX_DEPTH} deep")

    items: list[tuple[Any, Any]]
    if isinstance(value, Mapping) and all(isinstance(key, (str, int)) for key in value):
        kind, items = "fields" if dataclasses.is_dataclass(value) else "dict", list(value.items())
    elif dataclasses.is_dataclass(value) and not isinstance(value, type):
        kind = "fields"
        items = [(field.name, getattr(value, field.name)) for field in dataclasses.fields(value)]
    elif isinstance(value, (tuple, list)):
        kind, items = "list" if isinstance(value, list) else "tuple", list(enumerate(value))
    else:
        raise TypeError(f"{path} is a {type(value).__name__}, which is not supported")
    name = f"{type(value).__module__}:{type(value).__qualname__}"
    _classes[name] = type(value)
    return [
        kind,
        name,
        [[key, flatten(item, f"{path}.{key}", leaf, depth + 1)] for key, item in items],
    ]


def unflatten(spec: Spec, leaves: Iterator[Any]) -> Any:
    """The inverse. Where a class cannot be had, a plain tuple or dict stands for it."""
    kind = spec[0]
    if kind == "constant":
        return float(spec[2]) if spec[1] == "float" else spec[2]
    if len(spec) == 1:
        return next(leaves).item() if kind == "item" else next(leaves)
    items = {key: unflatten(child, leaves) for key, child in spec[2]}
    cls = _find_class(spec[1])
    if kind == "list":
        return list(items.values())
    if kind == "tuple":
        return getattr(cls, "_make", cls or tuple)(list(items.values()))
    if cls is None or kind == "dict":
        return OrderedDict(items) if cls is OrderedDict else items
    if issubclass(cls, Mapping):
        return cls(**items)
    # The fields are final values, so __post_init__ must not work on them again.
    instance = object.__new__(cls)
    for key, item in items.items():
        object.__setattr__(instance, key, item)
    return instance


# Remembering classes serves those that no import finds, such as one defined in a function.
_classes: dict[str, type[Any] | None] = {}


def _find_class(name: str) -> type[Any] | None:
    if name not in _classes:
        module, _, qualified_name = name.partition(":")
        # A caller who uses only NumPy must not have PyTorch imported for them.
        if module not in sys.modules and "torch" not in sys.modules:
            return None
        try:
            found: Any = importlib.import_module(module)
            for part in qualified_name.split("."):
                found = getattr(found, part)
        except (ImportError, AttributeError):
            found = None
        _classes[name] = found
    return _classes[name]
