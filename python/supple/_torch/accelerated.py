"""The call of an accelerated model: compiled, unless only PyTorch can give its result."""

import json
import threading
from collections import Counter
from collections.abc import Iterator
from typing import Any

import torch
from torch.nn.modules import module as torch_module
from torch.utils._pytree import tree_leaves

from supple import _core, _fallbacks
from supple._api import _thread_count
from supple._call import Call
from supple._convention import describe
from supple._module import Module
from supple._torch.libraries import MEMOS
from supple._torch.snapshot import HeldTensors
from supple._torch.source import TorchSource
from supple._torch.watch import Watch
from supple.errors import CompileError, Error

MAX_ATTEMPTS = 2
"""To compile one kind of call. The first may fail only because the model sets itself up."""
_PURE_HOOKS = ("torch.nn.utils.", "transformers.utils.output_capturing")


def entry_points(model: torch.nn.Module) -> Iterator[torch.nn.Module]:
    """The model and, if `generate` calls it apart, its encoder."""
    yield model
    config, generates = getattr(model, "config", None), hasattr(model, "generate")
    if generates and getattr(config, "is_encoder_decoder", False):
        yield model.get_encoder()  # type: ignore[operator]


class AcceleratedCall:
    def __init__(
        self, model: torch.nn.Module, threads: int | None, target: str | None, fallback: bool
    ) -> None:
        self._model, self._fallback = model, fallback
        self._options = _thread_count(threads), str(target or "")
        self._lock = threading.Lock()
        self._watch: Watch | None = None
        self._obstacle: str | None = None
        """Why no call of the model, as it now is, can be compiled."""
        self._start_afresh()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if _is_being_traced() or (self._model.training and torch.is_grad_enabled()):
            return self._model._call_impl(*args, **kwargs)
        if reason := self._reason_for_pytorch(args, kwargs):
            return self._in_pytorch(CompileError(reason), args, kwargs)
        try:
            return self._current_module()(*args, **kwargs)
        except Error as error:
            refusal = error
        return self._in_pytorch(refusal, args, kwargs)

    def _reason_for_pytorch(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
        if self._model.training:
            return "it is in training mode; for inference, call eval()"
        if torch.is_grad_enabled():
            tensors = [*self._model.parameters(), *tree_leaves((args, kwargs))]
            if any(getattr(tensor, "requires_grad", False) is True for tensor in tensors):
                return "the call records gradients; for inference, use torch.no_grad()"
        if torch.autograd.forward_ad._current_level >= 0:
            return "the call records forward gradients"
        if torch._C._is_any_autocast_enabled():
            return "autocast is on"
        return None

    def _in_pytorch(self, refusal: Error, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if not self._fallback:
            raise refusal
        # If the arguments are at fault, this raises the error that the model's callers expect.
        result = self._model._call_impl(*args, **kwargs)
        self._source.note_that_pytorch_ran(refusal)
        _fallbacks.note(f"a call of {type(self._model).__name__}", str(refusal))
        return result

    def _current_module(self) -> Module:
        with self._lock:
            if self._watch is None or self._watch.sees_change():
                self._watch = None
                self._obstacle = _obstacle_in(self._model)
                watch = self._source.watch_afresh()
                if not self._obstacle and self._source.is_stale():
                    self._start_afresh()
                    watch = self._source.watch_afresh()
                self._watch = watch
            if self._obstacle:
                raise CompileError(self._obstacle)
            return self._module

    def _start_afresh(self) -> None:
        self._source = _WatchedSource(self._model)
        self._module = Module(_core.Module(*self._options, None), self._source)


class _WatchedSource(TorchSource):
    """Refuses a model whose Python has effects, and does not try for ever to compile a call."""

    watch: Watch

    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__(model, None)
        self._owner, self._model = model, _Pure(model)
        self._failures: Counter[str] = Counter()
        self._refusals: dict[str, str] = {}
        """Only the messages: an error's traceback would keep the recording alive for good."""

    def is_stale(self) -> bool:
        try:
            with self.watch.only_reading():
                return self.has_changed(HeldTensors())
        except Error:
            return True

    def watch_afresh(self) -> Watch:
        # What the model writes to is an input, so each call reads it anew.
        self.watch = Watch(self._owner, [self._state[name] for name in self._state.places])
        return self.watch

    def add_variant(self, native: _core.Module, call: Call) -> None:
        kind = json.dumps(describe("arguments", (call.args, call.kwargs), {}))
        if self._failures[kind] >= MAX_ATTEMPTS:
            raise CompileError(self._refusals[kind])
        try:
            with self.watch.only_reading():
                super().add_variant(native, call)
        except CompileError as error:
            self._refusals[kind] = str(error)
            raise

    def note_that_pytorch_ran(self, refusal: Error) -> None:
        """Only then is the failure ours, and not that of one call's arguments."""
        for kind, message in list(self._refusals.items()):
            if str(refusal).endswith(message):
                self._failures[kind] += 1


class _Pure:
    """Calls a model, which must leave its layers' attributes as they were."""

    def __init__(self, model: torch.nn.Module) -> None:
        self.__self__ = model

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        before = [(layer, vars(layer) | layer._buffers) for layer in self.__self__.modules()]
        result = self.__self__._call_impl(*args, **kwargs)
        for layer, old in before:
            memos = _memos_of(layer)
            for name, value in (vars(layer) | layer._buffers).items():
                if name not in memos and (name not in old or not _is_same(value, old[name])):
                    raise CompileError(f"the model sets {type(layer).__name__}.{name} as it runs")
        return result


def _is_same(a: Any, b: Any) -> bool:
    return a is b or (type(a) is type(b) and type(a) in (int, float, str) and a == b)


def _memos_of(layer: torch.nn.Module) -> set[str]:
    libraries = {base.__module__.partition(".")[0] for base in type(layer).__mro__}
    memos = {name for library in libraries for name in MEMOS.get(library, ())}
    # Pruning and the older weight_norm compute a weight in a hook, before each call.
    for hook in layer._forward_pre_hooks.values():
        memos.add(getattr(hook, "name", "") or getattr(hook, "_tensor_name", ""))
    return memos


def _obstacle_in(model: torch.nn.Module) -> str | None:
    for path, layer in model.named_modules():
        if layer.training:
            return f"its layer '{path}' is in training mode"
        for hook in (*layer._forward_pre_hooks.values(), *layer._forward_hooks.values()):
            if not str(getattr(hook, "__module__", "")).startswith(_PURE_HOOKS):
                return f"a forward hook on '{path or type(model).__name__}' must see every call"
    return None


def _is_being_traced() -> bool:
    """By a recording of ours, by PyTorch's compilers, or by whatever else must see each layer."""
    return bool(
        torch.compiler.is_dynamo_compiling()
        or torch._C._len_torch_dispatch_stack()
        or torch._C._get_tracing_state()
        or torch._C._are_functorch_transforms_active()
        or torch_module._global_forward_hooks
        or torch_module._global_forward_pre_hooks
    )
