"""A complex tensor crosses into and out of a module as a real one with a last axis of 2."""

import functools
import sys
from typing import Any

KINDS = frozenset(
    f"{form}complex{bits}" for form in ("", "lazily conjugated ") for bits in (64, 128)
)


def kind_of(value: Any) -> str | None:
    """One of `KINDS` for a complex tensor or array."""
    name = _name_of(getattr(value, "dtype", None))
    return f"lazily conjugated {name}" if name and _is_conjugated(value) else name


def as_pairs(value: Any) -> Any:
    """A view of a complex value's memory, before any lazy conjugation. Others stay as they are."""
    if not kind_of(value):
        return value
    if hasattr(value, "is_conj"):
        return sys.modules["torch"].view_as_real(value.conj() if value.is_conj() else value)
    return value[..., None].view(value.real.dtype)


def from_pairs(pairs: Any) -> Any:
    """A recording's placeholders are complex already."""
    if kind_of(pairs):
        return pairs
    if hasattr(pairs, "is_conj"):
        return sys.modules["torch"].view_as_complex(pairs)
    return pairs.view(f"complex{16 * pairs.itemsize}")[..., 0]


@functools.cache
def _name_of(dtype: Any) -> str | None:
    name = str(dtype).removeprefix("torch.")
    return name if name in KINDS else None


def _is_conjugated(value: Any) -> bool:
    return hasattr(value, "is_conj") and bool(value.is_conj())
