"""The process-wide settings that a recording changes while it runs."""

import builtins
import contextlib
import functools
import importlib._bootstrap
import os
import sys
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import torch
from torch.utils._python_dispatch import _disable_current_modes

from supple._torch import libraries
from supple._torch.location import is_users
from supple._torch.placeholder import Placeholder

_lock = threading.RLock()
# A child must not start with another thread's recording half done.
os.register_at_fork(
    before=_lock.acquire, after_in_parent=_lock.release, after_in_child=_lock.release
)
_builtin_len, _builtin_isinstance = len, isinstance
_PLAIN_TYPES: dict[type, type] = {torch.SymBool: bool, torch.SymInt: int, torch.SymFloat: float}
_ABSENT = object()
_is_compiling, _is_exporting = torch.compiler.is_compiling, torch.compiler.is_exporting
_builtin_attention = torch.nn.functional.scaled_dot_product_attention


@contextlib.contextmanager
def process_prepared() -> Iterator[None]:
    with (
        _lock,
        # Libraries skip their data-dependent shortcuts when they see these.
        _replaced(torch.compiler, "is_compiling", lambda: True),
        _replaced(torch.compiler, "is_exporting", lambda: True),
        # Where PyTorch has these, they also reach code that imported those functions by name.
        _replaced(torch.compiler, "_is_compiling_flag", True),
        _replaced(torch.compiler, "_is_exporting_flag", True),
        _all_replaced((builtins, name, ours) for name, ours in _SYMBOLIC_BUILTINS.items()),
        _all_replaced(libraries.replacements()),
        # NumPy takes the root of an object by calling this method.
        _replaced(torch.SymInt, "sqrt", torch.sym_sqrt),
        _replaced(torch.nn.functional, "scaled_dot_product_attention", _attention),
        _imports_unrecorded(),
    ):
        yield


def _symbolic_len(value: Any, /) -> Any:
    """The built-in insists on an int, which would pin the size."""
    return value.shape[0] if type(value) is Placeholder and value.dim() > 0 else _builtin_len(value)


def _symbolic_isinstance(value: Any, classes: Any, /) -> bool:
    """To the model, a size is an int. PyTorch itself needs to tell the two apart."""
    if _builtin_isinstance(value, classes):
        return True
    plain = _PLAIN_TYPES.get(type(value))
    return (
        plain is not None
        and is_users(sys._getframe(1).f_code.co_filename)
        and issubclass(plain, classes)
    )


def _symbolic_extreme(builtin: Callable[..., Any], symbolic: Any) -> Callable[..., Any]:
    """The built-ins `min` and `max` compare their arguments, which would be a branch."""

    def extreme(*args: Any, **options: Any) -> Any:
        is_one_list = _builtin_len(args) == 1 and _builtin_isinstance(args[0], (list, tuple))
        numbers = args[0] if is_one_list else args
        types = set(map(type, numbers))
        # Among ints and floats together, the type of the result depends on which one wins.
        if options or not (is_one_list or _builtin_len(args) > 1) or types not in _SYMBOLIC_KINDS:
            return builtin(*args, **options)
        return functools.reduce(symbolic, numbers)

    return extreme


_SYMBOLIC_KINDS = [{torch.SymInt}, {torch.SymInt, int}, {torch.SymFloat}, {torch.SymFloat, float}]
_SYMBOLIC_BUILTINS: dict[str, Any] = {
    "len": _symbolic_len,
    "isinstance": _symbolic_isinstance,
    "min": _symbolic_extreme(min, torch.sym_min),
    "max": _symbolic_extreme(max, torch.sym_max),
}
_BUILTINS = {name: getattr(builtins, name) for name in _SYMBOLIC_BUILTINS}


def _attention(*args: Any, **kwargs: Any) -> torch.Tensor:
    """PyTorch rejects a symbolic flag, and `is_causal=length > 1 and ...` may be one."""
    for name, value in kwargs.items():
        if isinstance(value, torch.SymBool):
            kwargs[name] = bool(value)
    return _builtin_attention(*args, **kwargs)


@contextlib.contextmanager
def _imports_unrecorded() -> Iterator[None]:
    """A module that the model imports lasts, so it must keep no built-in or tensor of ours.

    Dynamo would keep our built-ins, too, if it ran, so it is switched off.
    """
    thread, find_and_load = threading.get_ident(), vars(importlib._bootstrap)["_find_and_load"]

    def load(name: str, *arguments: Any) -> Any:
        if threading.get_ident() != thread or builtins.len is _builtin_len:
            return find_and_load(name, *arguments)
        with (
            _all_replaced((builtins, name, own) for name, own in _BUILTINS.items()),
            _replaced(torch.compiler, "is_compiling", _is_compiling),
            _replaced(torch.compiler, "is_exporting", _is_exporting),
            _disable_current_modes(),
            torch._C.DisableTorchFunction(),
        ):
            module = find_and_load(name, *arguments)
        switch_off_dynamo()
        return module

    def switch_off_dynamo() -> None:
        if not stances and (dynamo := sys.modules.get("torch._dynamo.eval_frame")):
            stances.append(dynamo.DynamoStance("force_eager"))
            undo.enter_context(_replaced(dynamo, "_stance", stances[0]))

    stances: list[Any] = []
    with contextlib.ExitStack() as undo, _replaced(importlib._bootstrap, "_find_and_load", load):
        switch_off_dynamo()
        yield


@contextlib.contextmanager
def _all_replaced(replacements: Iterable[tuple[Any, str, Any]]) -> Iterator[None]:
    with contextlib.ExitStack() as undo:
        for replacement in replacements:
            undo.enter_context(_replaced(*replacement))
        yield


@contextlib.contextmanager
def _replaced(owner: Any, name: str, value: Any) -> Iterator[None]:
    original = getattr(owner, name, _ABSENT)
    setattr(owner, name, value)
    try:
        yield
    finally:
        if original is _ABSENT:
            delattr(owner, name)
        else:
            setattr(owner, name, original)
