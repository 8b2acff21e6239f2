"""A compiled model, as Python calls it."""

import os
import sys
import threading
from pathlib import Path
from typing import Any, Protocol

from supple import _core, _tree
from supple._call import Call
from supple._convention import Convention
from supple.errors import CompileError, Error, InputError


class Source(Protocol):
    """A model that further variants can be compiled from."""

    own_example: tuple[tuple[Any, ...], dict[str, Any]] | None
    """The arguments to compile for, if the model brings them or needs none."""
    takes_new_structures: bool
    """Whether arguments of another structure, such as a None for a tensor, may get a variant."""

    def add_variant(self, native: _core.Module, call: Call) -> None: ...

    def state(self, name: str) -> Any:
        """The tensor that the model keeps under this name, and that calls write to."""


class Module:
    """Made by `supple.compile` and `supple.load`. Call it as you would the model.

    Tensors in give tensors out, and NumPy arrays in give arrays out. Any number of threads may
    call one module at once.
    """

    def __init__(self, native: _core.Module, source: Source | None) -> None:
        self._native = native
        self._call_directly = native.call_directly
        self._source = source
        self._conventions: list[Convention] = []
        self._state_names: list[list[str]] = []
        self._lock = threading.Lock()
        self._adopt_variants()

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if not kwargs and (result := self._call_directly(args)) is not None:
            return result
        return self._call_by_convention(args, kwargs)

    @property
    def signature(self) -> str:
        """The types of inputs and outputs, such as `(ids: i64[batch, seq]) -> f32[batch, 384]`."""
        self._require_compiled()
        signatures = [self._native.signature(i) for i in range(len(self._conventions))]
        return "\n".join(dict.fromkeys(signatures))

    def explain(self) -> str:
        """For each variant: what it assumes and requires, its kernels, and what they fuse."""
        self._require_compiled()
        return self._native.explain()

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes every variant, and the weights, to one file. A failure leaves an old one whole."""
        self._require_compiled()
        state = {name: self._state(name) for names in self._state_names for name in names}
        self._native.save(Path(path), {name: tensor.cpu() for name, tensor in state.items()})

    def __repr__(self) -> str:
        return (
            f"<supple.Module {self.signature if self._conventions else 'awaiting its first call'}>"
        )

    def _require_compiled(self) -> None:
        if not self._conventions:
            raise Error("the module is not compiled yet: call it once, or give example inputs")

    def _state(self, name: str) -> Any:
        assert self._source is not None
        return self._source.state(name)

    def _compile_variant(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._add_variant(Call(args, kwargs))

    def _add_variant(self, call: Call) -> None:
        assert self._source is not None
        self._source.add_variant(self._native, call)
        self._adopt_variants()

    def _adopt_variants(self) -> None:
        native = self._native
        for variant in range(len(self._conventions), native.variant_count()):
            # A loaded module keeps its state itself.
            names, count = native.input_names(variant), native.state_count(variant)
            self._state_names.append(names[len(names) - count :] if self._source else [])
            convention = Convention.of_variant(native, variant)
            self._conventions.append(convention)
            if convention.is_flat() and not self._state_names[-1] and not native.is_random(variant):
                native.allow_direct_calls(variant, convention.result != _tree.TENSOR)

    def _call_by_convention(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        refusals: list[_core.Refusal] = []
        call, variant, has_compiled = Call(args, kwargs), 0, False
        while True:
            if variant == len(self._conventions):
                if has_compiled:
                    raise InputError(refusals[-1].message)
                with self._lock:
                    # Another thread may have compiled the variant that this call needs.
                    has_compiled = variant == len(self._conventions)
                    if has_compiled:
                        self._compile_for_call(call, refusals)
            convention = self._conventions[variant]
            if (inputs := convention.match(args, kwargs)) is not None:
                torch = sys.modules.get("torch") if convention.is_pytorch else None
                tensor_type = getattr(torch, "Tensor", object)
                inputs += map(self._state, self._state_names[variant])
                seed = call.seed() if self._native.is_random(variant) else 0
                outputs = self._native.call(variant, inputs, tensor_type, seed)
                if isinstance(outputs, list):
                    return _tree.unflatten(convention.result, iter(outputs), inputs.caches)
                refusals.append(outputs)
            variant += 1

    def _compile_for_call(self, call: Call, refusals: list[_core.Refusal]) -> None:
        """Adds a variant that takes a call which the others refused, or raises the reason."""
        if not self._conventions:
            return self._add_variant(call)
        if refusals:
            assumptions = [refusal for refusal in refusals if refusal.is_assumption]
            is_final = any(not (r.is_assumption or r.is_signature) for r in refusals)
            if self._source is None or is_final or not assumptions:
                raise InputError(_core.describe_refusals(refusals))
            problem = assumptions[0].message
        else:
            mismatch = self._conventions[0].describe_mismatch(call.args, call.kwargs)
            problem = f"{mismatch}; the signature is {self.signature}"
            if self._source is None or not self._source.takes_new_structures:
                raise InputError(problem)
        if len(self._conventions) == _core.max_variants:
            raise InputError(
                f"{problem}. The module already has {_core.max_variants} variants, which is the "
                "limit; explain() shows what each one assumes."
            )
        try:
            self._add_variant(call)
        except CompileError as error:
            raise InputError(f"{problem}. Compiling for these arguments failed: {error}") from error
