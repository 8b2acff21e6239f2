"""Python numbers backed by the C++ size algebra."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import torch

from supple import _core
from supple._core import Number, Recorder, size_op
from supple._torch.location import user_line

SYMBOLIC = (torch.SymBool, torch.SymInt, torch.SymFloat)
_TYPES = (bool, int, float)


@dataclass
class Guesses:
    """PyTorch's C++ guesses the answer to some questions, such as whether a size is 1, and then
    checks that the guess did no harm. Such a check is ours to pass, and not the model's."""

    are_allowed: bool
    were_made: bool = False


_guesses: ContextVar[Guesses | None] = ContextVar("guesses", default=None)


@contextlib.contextmanager
def guessing(guesses: Guesses) -> Iterator[None]:
    token = _guesses.set(guesses)
    try:
        yield
    finally:
        _guesses.reset(token)


def wrap(recorder: Recorder, value: Any) -> Any:
    """A SymInt, SymFloat or SymBool for a symbolic number; anything else as it is."""
    return SYMBOLIC[value.kind](Node(recorder, value)) if isinstance(value, Number) else value


def _real(x: Number) -> Number:
    return x if _TYPES[x.kind] is float else size_op("to_real", x)


def _either(integer: Callable[..., Number], real: Callable[..., Number]) -> Callable[..., Number]:
    def apply(*x: Number) -> Number:
        return real(*map(_real, x)) if any(_TYPES[n.kind] is float for n in x) else integer(*x)

    return apply


def _op(name: str) -> Callable[..., Number]:
    return lambda *x: size_op(name, *x)


def _on_reals(name: str) -> Callable[..., Number]:
    return lambda *x: size_op(name, *map(_real, x))


_add = _either(_op("add"), _op("real_add"))
_mul = _either(_op("mul"), _op("real_mul"))
_not, _and, _select, _to_int = _op("is_zero"), _op("and"), _op("select"), _on_reals("real_to_int")
_floor, _divide = _on_reals("real_floor"), _on_reals("real_div")


def _neg(x: Number) -> Number:
    return _mul(x, Number(-1))


def _sub(a: Number, b: Number) -> Number:
    return _add(a, _neg(b))


_le = _either(lambda a, b: size_op("is_non_negative", _sub(b, a)), _op("real_le"))
_lt = _either(lambda a, b: _not(_le(b, a)), lambda a, b: _and(_le(a, b), _not(_le(b, a))))
_eq = _either(lambda a, b: _not(_sub(a, b)), lambda a, b: _and(_le(a, b), _le(b, a)))
_max = _either(_op("max"), lambda a, b: _select(_lt(a, b), b, a))
_floor_divide = _either(_op("floor_div"), lambda a, b: _floor(_divide(a, b)))

_ARITHMETIC: dict[str, Callable[..., Number]] = {
    "abs": lambda x: _max(x, _neg(x)),
    "add": _add,
    "ceil": lambda x: _neg(_to_int(_floor(_neg(x)))),
    "eq": _eq,
    "float_pow pow": _on_reals("real_pow"),
    "floor": lambda x: _to_int(_floor(x)),
    "ge": lambda a, b: _le(b, a),
    "gt": lambda a, b: _lt(b, a),
    "le": _le,
    "lt": _lt,
    "mul": _mul,
    "ne": lambda a, b: _not(_eq(a, b)),
    "neg": _neg,
    "pos": lambda x: x,
    "sub": _sub,
    "sym_and and_": _and,
    "sym_float": _real,
    "sym_int trunc": _to_int,
    "sym_ite": _select,
    "sym_max": _max,
    "sym_min": _either(_op("min"), lambda a, b: _select(_lt(b, a), b, a)),
    "sym_not": _not,
    "sym_or or_": _op("or"),
    "sym_sqrt": lambda x: size_op("real_pow", _real(x), 0.5),
}
_DIVISIONS: dict[str, Callable[..., Number]] = {
    "floordiv int_floordiv": _floor_divide,
    "mod": _either(_op("mod"), lambda a, b: _sub(a, _mul(_floor_divide(a, b), b))),
    "truediv int_truediv float_truediv": _divide,
}


class Node:
    """What PyTorch's symbolic numbers need of the object that they wrap.

    A question about a value is first put to the prover. Failing that, it gets the example's
    answer, and the recorder notes an assumption.
    """

    shape_env = None

    def __init__(self, recorder: Recorder, number: Number) -> None:
        self.recorder, self.number = recorder, number
        self.pytype = _TYPES[number.kind]

    def _with(self, number: Number) -> Node:
        return Node(self.recorder, number)

    def wrap_int(self, value: float) -> Node:
        return self._with(Number(value))

    def guard_bool(self, *where: Any) -> bool:
        return self.recorder.branch(self.number, user_line())

    def guard_int(self, *where: Any) -> Any:
        return self.recorder.pin(self.number, user_line())

    def expect_true(self, *where: Any) -> bool:
        if (guesses := _guesses.get()) and guesses.were_made and self.hint:
            return bool(self.guard_int())
        self.recorder.require(self.number, "the model's check fails", user_line())
        return True

    def statically_known_true(self, *where: Any) -> bool:
        return self.recorder.decide(self.number) is True

    def guard_or_false(self, *where: Any) -> bool:
        return self._guess(False)

    def guard_or_true(self, *where: Any) -> bool:
        return self._guess(True)

    def _guess(self, default: bool) -> bool:
        if (known := self.recorder.decide(self.number)) is not None:
            return known
        if guesses := _guesses.get():
            if not guesses.are_allowed and self.has_hint():
                return self.guard_bool()
            guesses.were_made = True
        return default

    def maybe_as_int(self) -> Any:
        value = self.recorder.simplify(self.number)
        return value if type(value) is int else None

    @property
    def hint(self) -> Any:
        return self.recorder.example(self.number)

    def has_hint(self) -> bool:
        return self.hint is not None

    def is_int(self) -> bool:
        return self.pytype is int

    def is_bool(self) -> bool:
        return self.pytype is bool

    def is_float(self) -> bool:
        return self.pytype is float

    def is_constant(self) -> bool:
        return False

    def is_symbolic(self) -> bool:
        return True

    def nested_int(self) -> None:
        return None

    def clone(self) -> Node:
        return self

    def round(self, digits: int | None = None) -> Node:
        if digits is not None:
            return self.wrap_int(round(self.guard_int(), digits))
        return self._with(_to_int(size_op("real_round", _real(self.number))))

    def pow_by_natural(self, exponent: Node) -> Node:
        result = Number(1)
        for _ in range(exponent.guard_int()):
            result = _mul(result, self.number)
        return self._with(result)

    def sym_sum(self, terms: list[Node]) -> Node:
        total = Number(0)
        for term in terms:
            total = _add(total, term.number)
        return self._with(total)

    def __repr__(self) -> str:
        return f"{self.recorder.simplify(self.number)}"

    wrap_float = wrap_bool = wrap_int
    int_ = guard_float = guard_int
    bool_ = guard_size_oblivious = guard_bool
    is_nested_int = is_constant
    str = _graph_repr = __repr__


def _method(function: Callable[..., Number], divides: bool) -> Callable[..., Node]:
    def method(self: Node, *others: Node) -> Node:
        if divides:
            is_zero = _eq(others[0].number, _core.Number(0))
            self.recorder.require(_not(is_zero), "division by zero", user_line())
        return self._with(function(self.number, *(other.number for other in others)))

    return method


for _names, _function in (_ARITHMETIC | _DIVISIONS).items():
    for _name in _names.split():
        setattr(Node, _name, _method(_function, divides=_names in _DIVISIONS))
