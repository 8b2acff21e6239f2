"""Writes random PyTorch programs, as source text, for `test_random_graphs.py`.

A line is drawn from a template and kept if eager PyTorch runs it at two sets of sizes, so no
template needs to know a shape rule.
"""

import random
import re
from dataclasses import dataclass

import torch
import torch.nn.functional as F

DTYPES = ["float32"] * 8 + ["int64", "int64", "int32", "uint8", "bool", "float64", "float16"]
PROBES = [dict(a=5, b=7, c=4), dict(a=6, b=11, c=9)]
MAX_ELEMENTS = 20_000
RECENT = (0.8, 0.4, 0.2)
"""How often each operand is one of the last two values, which makes chains that can fuse."""

# In a template, x, y and z are values, d and e are axes of x, i and j are small integers of either
# sign, k and m are small positive ones, and p is a bool.
VIEWS = """
{x}.transpose({d}, {e}) ; {x}.permute({order}) ; {x}.unsqueeze({d}) ; {x}.movedim({d}, {e})
{x}[{slices}] ; {x}[{slices}] ; {x}[..., {slice}] ; {x}.select({d}, {i}) ; {x}.flatten({d})
{x}.flatten({d}, {e}) ; {x}.reshape(-1) ; {x}.reshape(-1, {x}.shape[{d}]) ; {x}.contiguous()
{x}.reshape({shuffled_shape}) ; {x}.unflatten({d}, (-1, 2)) ; {x}.chunk(2, {d})[0]
{x}.narrow({d}, 1, {x}.shape[{d}] - 1) ; {x}[: {y}.shape[-1]] ; {x}[{y}.shape[0] // 2 :]
{x}.expand_as({y}) ; {x}.unsqueeze({d}).expand({k}, *[-1] * ({x}.dim() + 1))
{x}.split([1, {x}.shape[{d}] - 1], {d})[1]
"""
# Both sides round these alike, so their results agree to the bit if their operands do.
EXACT = """
{x} + {y} ; {x} - {y} ; {x} * {y} ; {x} + {y} ; {x} * {i} ; {x} + 0.5 ; -{x} ; {x}.abs()
{x}.relu() ; torch.maximum({x}, {y}) ; {x}.clamp(0, {k}) ; {x}.clone() ; {x} + {y}.shape[0]
{x} + weight({k}).to({x}.dtype).sum() ; {x} * weight({x}.shape[-1]) ; {x}.float()
{x}.unsqueeze(-1) * {y}.flatten()[:{k}] ; {x} + torch.arange({x}.shape[-1])
torch.cat([{x}, {y}], {d}) ; torch.cat([{x}, {x} * 2, {x}], {d}) ; torch.stack([{x}, {y}], {d})
F.pad({x}, ({i}, {j}), value=1) ; F.pad({x}, ({k}, 0, {j}, {m})) ; {x}.flip({d})
F.pad({x}, ({k}, {m}), "reflect") ; F.pad({x}, ({k}, 0, 1, {m}), "replicate")
F.pad({x}, (1, {m}), "circular") ; {x}.repeat({repeats}) ; {x}.tril({i}) ; {x}.triu({i})
{x}.roll({i}, {d}) ; {x}.repeat_interleave(2, {d}) ; F.interpolate({x}, scale_factor=2)
F.pixel_shuffle({x}, 2) ; weight({k}, {x}.shape[-1]) ; torch.ones_like({x})
{x}.amax() ; {x}.amax({d}, {p}) ; {x}.amin({axes}, {p}) ; {x} - {x}.amax({d}, True)
{x}.index_select({d}, torch.arange({x}.shape[{d}]).flip(0)[::{k}]) ; {x}[torch.tensor([0, -1, 0])]
F.max_pool1d({x}, {k}, {m}, ceil_mode={p}) ; F.max_pool2d({x}, 3, {m}, 1, ceil_mode={p})
F.max_pool2d({x}, ({k}, 2), dilation={m})
"""
# A rounding error in an operand could change these by any amount.
DISCONTINUOUS = """
{x} < {y} ; {x} == {y} ; {x} > 0 ; torch.where({x} > 0, {y}, {z}) ; {x}.masked_fill({y} > 0, {k})
{x}.to(torch.{dtype}) ; {x} // {k} ; {x} % {k} ; {x}.floor() ; {x} & {y} ; ~{x} ; {x}.sign()
{x}.argmax({d}, {p}) ; {x}.min({d})[1] ; {x}.any({d}) ; ({x} > 0).sum({axes}, {p}) ; {x}.all()
{x}.index_select({d}, {y}.flatten()[:9].long().abs().clamp(max={x}.shape[{d}] - 1))
{x}.gather({d}, {x}.long().abs().clamp(max={x}.shape[{d}] - 1)) ; {x}[..., {y}.long().clamp(-1, 0)]
{x}[{y}.long() % {x}.shape[0], ..., {y}.long() % {x}.shape[-1] - 1]
{x}[{x} > 0] ; {x}[{y} > 0] ; {x}[..., ({x} > 0).flatten(0, -2).any(0)] ; {x}.nonzero()
{x}.masked_scatter({x} > 0, {x} * 2) ; {x}.index_put(({x} < 0,), {x}[{x} < 0] + 1)
{x}.index_fill({d}, {y}.flatten()[:3].long().clamp(-1, 0), {k}) ; ({x} > 0).cumsum({d})
{x}.long().scatter_add({d}, {x}.long().abs().clamp(max={x}.shape[{d}] - 1), {x}.long())
F.embedding({x}.long().clamp(0, 4), weight(5, {width}))
"""
ROUNDED = """
{x}.tanh() ; {x}.sigmoid() ; F.gelu({x}) ; F.silu({x}) ; {x} / ({y}.abs().float() + 1)
{x}.sum({axes}, {p}) ; {x}.sum({d}) ; {x}.mean({axes}, {p}) ; {x} - {x}.mean({d}, True)
{x}.sum() ; {x}.var({d}, correction=0) ; {x}.norm(dim={d}) ; {x}.logsumexp({d}, {p})
{x}.cumsum({d})
{x}.softmax({d}) ; {x}.softmax(-1) ; {x}.log_softmax({d})
F.layer_norm({x}, {x}.shape[-{m}:], eps=0.5) ; F.rms_norm({x}, {x}.shape[-1:], eps=0.5)
F.group_norm({x}, {m}, eps=0.5) ; F.avg_pool1d({x}, {k}, {m}, {k} // 2, {p})
F.avg_pool2d({x}, 3, {m}, 1, {p}, False) ; F.adaptive_avg_pool2d({x}, ({k}, {m}))
{x} @ {y} ; {x} @ {y}.mT ; {x}.mT @ {y} ; {x} @ weight({x}.shape[-1], {width})
F.linear({x}, weight({width}, {x}.shape[-1]), weight({width})) ; weight({k}, {x}.shape[-2]) @ {x}
F.conv1d({x}, weight({width}, {x}.shape[-2], {k}), None, {m}, {pad})
F.conv2d({x}, weight({width}, {x}.shape[-3], {k}, 3), weight({width}), {m}, {pad})
F.conv2d({x}, weight({x}.shape[-3], 1, 3, {k}), None, {m}, 1, 1, {x}.shape[-3])
F.conv_transpose1d({x}, weight({x}.shape[-2], {width}, {k}), None, {m})
F.conv2d({x}, weight(4, {x}.shape[-3] // 2, 1, {k}), None, 1, {pad}, {m}, 2)
F.scaled_dot_product_attention({x}, {x}, {y}.expand_as({x}), is_causal={p}, scale=0.25)
F.scaled_dot_product_attention({x}, {x}[..., 1:, :], {x}[..., :-1, :], scale=0.25)
"""
WRITES = """
{x}.add_({y}) ; {x}.mul_({i}) ; {x}.copy_({y}) ; {x}.relu_() ; {x}[{slices}].fill_({k})
{x}[{slices}].neg_() ; {x}[..., {slice}].add_(1) ; {x}.transpose({d}, {e})[{i}].zero_()
{x}.reshape(-1)[{slice}].mul_(2)
"""
KINDS = [VIEWS] * 4 + [EXACT] * 5 + [DISCONTINUOUS] * 2 + [ROUNDED] * 5 + [WRITES] * 2


def weight(*shape):
    """The same small numbers for the same shape."""
    count = torch.Size(shape).numel()
    numbers = [((index * index + 3 * index) % 11 - 5) / 8 for index in range(count)]
    return torch.tensor(numbers).reshape(shape)


def random_tensor(shape, dtype):
    if dtype in ("bool", "uint8"):
        return torch.randint(0, 2 if dtype == "bool" else 9, shape).to(getattr(torch, dtype))
    numbers = torch.randint(-8, 9, shape)
    return (numbers / 4 if "float" in dtype else numbers).to(getattr(torch, dtype))


@dataclass
class Storage:
    """Shared by the values that may be views of one another."""

    is_exact: bool = True


class Program:
    def __init__(self, seed):
        self.random = random.Random(seed)
        self.inputs = self._draw_inputs()
        self.lines = []
        self._storages = {name: Storage() for name in self.inputs}
        self._probes = self._replay()
        length = self.random.randint(2, 12)
        while len(self.lines) < length:
            kind = self.random.choice(KINDS)
            any(self._try_line(kind) for _ in range(8))
        names = list(self._storages)
        self.outputs = [names[-1], *self.random.sample(names, self.random.randint(0, 2))]

    def __str__(self):
        types = ", ".join(f"{dtype}{shape}" for dtype, shape in self.inputs.values())
        lines = [f"# {types}", *self.lines, f"return {', '.join(self.outputs)},"]
        return "\n    ".join([f"def program({', '.join(self.inputs)}):", *lines])

    def function(self):
        scope = _scope({})
        exec(str(self), scope)
        return scope["program"]

    def arguments(self, sizes):
        return [
            random_tensor([sizes.get(size, size) for size in shape], dtype)
            for dtype, shape in self.inputs.values()
        ]

    def run(self, arguments):
        """Runs it eagerly, and returns every value by name."""
        scope = _scope(dict(zip(self.inputs, arguments, strict=True)))
        exec("\n".join(self.lines), scope)
        return scope

    def is_exact(self, name):
        return self._storages[name].is_exact

    def _draw_inputs(self):
        draw = self.random
        sizes = ["a", "b", "c", "a", "b", 1, 2, 3, 4, 16, 18, 32]
        while True:
            shape = [draw.choice(sizes) for _ in range(draw.choice([1, 2, 2, 3, 3, 4, 4]))]
            if torch.Size(PROBES[1].get(size, size) for size in shape).numel() < MAX_ELEMENTS / 4:
                break
        inputs = {"v0": (draw.choice(DTYPES), shape)}
        for number in range(1, draw.randint(1, 3)):
            similar = [size if draw.random() < 0.8 else draw.choice([1, "c"]) for size in shape]
            inputs[f"v{number}"] = draw.choice(DTYPES), similar[draw.choice([0, 0, 1, 2]) :]
        return inputs

    def _replay(self):
        # Shapes may depend on data, so each replay must see the same.
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            return [self.run(self.arguments(sizes)) for sizes in PROBES]

    def _try_line(self, kind):
        template = self.random.choice(re.split(" ; |\n", kind.strip()))
        fields = self._draw_fields()
        x, y = self._storages[fields["x"]], self._storages[fields["y"]]
        operands = [fields[key] for key in "xyz" if f"{{{key}}}" in template]
        is_exact = all(map(self.is_exact, operands))
        # PyTorch leaves a write undefined if it reads memory that it overwrites.
        overlaps = kind is WRITES and "{y}" in template and x is y
        if overlaps or (kind is DISCONTINUOUS and not is_exact):
            return False
        name = f"v{len(self._storages)}"
        expression = self._with_fixed_weights(template.format(**fields))
        if expression is None:
            return False
        is_exact = is_exact and kind is not ROUNDED
        try:
            results = [eval(expression, probe) for probe in self._probes]
        except (RuntimeError, IndexError, ValueError, TypeError, NotImplementedError):
            results = []
        if not results or not all(self._is_testable(each, is_exact) for each in results):
            if kind is WRITES:
                self._probes = self._replay()
            return False
        if kind is WRITES and not is_exact:
            # An earlier line's result keeps its exactness, but a later one cannot count on it.
            x.is_exact = False
        self.lines.append(f"{name} = {expression}")
        may_alias = kind in (VIEWS, WRITES) or template.endswith(("float()", "{dtype})"))
        self._storages[name] = x if may_alias else Storage(is_exact)
        for probe, result in zip(self._probes, results, strict=True):
            probe[name] = result
        return True

    @staticmethod
    def _is_testable(result, is_exact):
        is_precise = result.dtype in (torch.float32, torch.float64)
        return 0 < result.numel() <= MAX_ELEMENTS and result.dim() <= 5 and (is_exact or is_precise)

    def _with_fixed_weights(self, expression):
        """A model's weights do not follow its inputs' sizes. Returns None if these would."""
        if "weight(" not in expression:
            return expression
        for text in re.findall(r"v\d+\.shape\[-\d\]", expression):
            try:
                (size,) = {eval(text, probe) for probe in self._probes}
            except (IndexError, ValueError):
                return None
            if size > 100:
                return None
            expression = expression.replace(text, str(size))
        return expression

    def _draw_fields(self):
        draw, names = self.random, list(self._storages)
        x, y, z = (draw.choice(names[-2:] if draw.random() < odds else names) for odds in RECENT)
        rank = max(self._probes[0][x].dim(), 1)
        order = draw.sample(range(rank), rank)

        def one_slice():
            start, stop = (draw.choice(["", "", 0, 1, 2, -1, -2, 3]) for _ in range(2))
            return f"{start}:{stop}{draw.choice(['', '', ':2', ':3'])}"

        return dict(
            x=x,
            y=y,
            z=z,
            d=draw.randrange(-rank, rank),
            e=draw.randrange(-rank, rank),
            i=draw.randint(-2, 2),
            j=draw.randint(-1, 3),
            k=draw.randint(1, 3),
            m=draw.randint(1, 2),
            p=draw.random() < 0.5,
            pad=draw.randint(0, 2),
            width=draw.choice([1, 2, 5, 16, 19, 34]),
            dtype=draw.choice(["float32", "float64", "bfloat16", "int64", "int32", "bool"]),
            order=order,
            axes=order[: draw.randint(1, rank)],
            repeats=[draw.choice([1, 1, 2, 3]) for _ in order],
            shuffled_shape=", ".join(f"{x}.shape[{axis}]" for axis in order),
            slice=one_slice(),
            slices=", ".join(
                draw.choice([one_slice(), one_slice(), ":", "0", "-1", "None"])
                for _ in range(draw.randint(1, rank))
            ),
        )


def _scope(values):
    return {"torch": torch, "F": F, "weight": weight, **values}
