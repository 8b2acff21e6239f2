"""Hugging Face's caches, which are the only arguments that a model changes as Python objects."""

from typing import Any

FIXED = frozenset({"sliding_window", "max_cache_len"})
"""Numbers that are settings. Any other number in a cache is an input."""
_BOOKKEEPING = "_is_user_defined"
"""Only `generate` reads this, so it is no reason for a variant."""


def is_cache(value: Any) -> bool:
    """True for a cache, and for each of its layers."""
    return any(base.__module__ == "transformers.cache_utils" for base in type(value).__mro__)


def attributes(cache: Any) -> dict[str, Any]:
    state: dict[str, Any] = vars(cache)
    if _BOOKKEEPING in state:
        return {name: value for name, value in state.items() if name != _BOOKKEEPING}
    return state
