"""Calling, saving and loading a compiled module."""

import collections
import dataclasses
import subprocess
import sys
import textwrap
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch
from torch.export import Dim
from torch.testing import assert_close

import supple


@pytest.fixture
def model():
    return torch.nn.Sequential(torch.nn.Linear(4, 20), torch.nn.GELU(), torch.nn.Linear(20, 3))


@pytest.fixture
def module(model):
    return supple.compile(model, torch.randn(2, 4))


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.supple"


def by_length(x):
    return x * 2 if len(x) > 3 else x - 1


def run_python(script, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(script), *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr


def test_signature(module):
    assert module.signature == "(input: f32[input_0, 4]) -> f32[input_0, 3]"


def test_the_first_call_is_the_example(model, path):
    module, x = supple.compile(model), torch.randn(5, 4)
    with pytest.raises(supple.Error, match="not compiled yet"):
        module.save(path)
    before = supple.stats().compilations
    assert_close([module(x), module(x[:1])], [model(x), model(x[:1])])
    assert supple.stats().compilations == before + 1


def test_arguments_by_position_by_keyword_and_by_default():
    def function(x, y=None, *, scale=2.0, mode="add"):
        y = x if y is None else y
        return (x + y if mode == "add" else x - y) * scale

    x, y = torch.randn(3), torch.randn(3)
    module = supple.compile(function, {"y": y, "x": x})
    before = supple.stats().compilations
    assert_close([module(x, y), module(x, y=y), module(y=y, x=x)], [function(x, y)] * 3)
    assert supple.stats().compilations == before
    for options in [{}, {"y": None}, {"scale": 3.0}, {"y": y, "mode": "sub"}]:
        assert_close(module(x, **options), function(x, **options))


@dataclasses.dataclass
class Box:
    low: torch.Tensor
    high: torch.Tensor


Pair = collections.namedtuple("Pair", ["first", "second"])


def test_nested_arguments_and_results(path):
    def function(parts, box):
        total = parts["a"] + parts["b"][1]
        return {"box": Box(box.low - total, box.high), "rest": [Pair(total, None), "text", 1.5]}

    a, b = torch.randn(3), torch.randn(3)
    arguments = {"a": a, "b": (None, b)}, Box(b, a)
    supple.compile(function, arguments).save(path)
    result = supple.load(path)(*arguments)
    assert (type(result["box"]), type(result["rest"][0])) == (Box, Pair)
    assert_close(vars(result["box"]), {"low": b - (a + b), "high": a})
    assert_close(result["rest"][0], Pair(a + b, None))
    assert result["rest"][1:] == ["text", 1.5]


def test_the_order_of_a_dictionary_is_followed():
    module, a, b = (
        supple.compile(lambda d: torch.cat(list(d.values()))),
        torch.ones(1),
        torch.zeros(1),
    )
    assert module({"a": a, "b": b}).tolist() == [1, 0]
    assert module({"b": b, "a": a}).tolist() == [0, 1]


def test_pytorchs_named_results():
    x = torch.randn(3, 4)
    result = supple.compile(lambda x: x.max(1), x)(x)
    assert_close((result.values, result.indices), tuple(x.max(1)))


def test_model_output():
    from transformers.modeling_outputs import BaseModelOutput

    x = torch.randn(3)
    result = supple.compile(lambda x: BaseModelOutput(x + 1, attentions=(x, -x)), x)(x)
    assert type(result) is BaseModelOutput
    assert result.hidden_states is None
    assert_close((result.last_hidden_state, result[1]), (x + 1, (x, -x)))


def test_dynamic_shapes_name_bound_and_fix_sizes():
    batch = Dim("batch", max=8)
    shapes = {"x": {0: batch}, "y": (2 * batch, None)}
    example = torch.ones(2, 3), torch.ones(4, 5)
    module = supple.compile(lambda x, y: x + y.sum(), example, dynamic_shapes=shapes)
    assert module.signature.startswith("(x: f32[batch, 3], y: f32[2 * batch, 5])")
    assert module(torch.ones(1, 3), torch.ones(2, 5)).tolist() == [[11] * 3]
    for x, y, reason in [
        ((9, 3), (18, 5), "'x'.*at most 8"),
        ((2, 3), (5, 5), "'y'.*derived"),
        ((2, 4), (4, 5), "'x'.*3"),
    ]:
        with pytest.raises(supple.InputError, match=reason):
            module(torch.ones(x), torch.ones(y))


@pytest.mark.parametrize("shapes", [{"z": {0: Dim.AUTO}}, [None, None], [{2: Dim.AUTO}], 3])
def test_dynamic_shapes_that_do_not_fit_the_arguments(shapes):
    with pytest.raises(supple.CompileError, match="dynamic_shapes"):
        supple.compile(lambda x: x + 1, torch.ones(2, 3), dynamic_shapes=shapes)


def test_dynamic_shapes_derived_from_a_dimension_that_no_input_has():
    shapes = [[3 * Dim("third", max=4) + 1]]
    module = supple.compile(lambda x: x.sum(), torch.ones(7), dynamic_shapes=shapes)
    assert [module(torch.ones(length)) for length in (1, 13)] == [1, 13]
    for length in (0, 8, 16):
        with pytest.raises(supple.InputError, match="'x'"):
            module(torch.ones(length))


def test_numpy_in_gives_numpy_out(model, module):
    x = torch.randn(5, 4)
    for each in (module, supple.compile(model, x.numpy())):
        result = each(x.numpy())
        assert type(result) is np.ndarray
        assert result.flags.writeable
        assert_close(torch.from_numpy(result), model(x))


def test_inputs_of_any_layout(model, module):
    x = torch.randn(6, 4)
    unaligned = np.frombuffer(b"\0" + x.numpy().tobytes(), np.float32, offset=1).reshape(6, 4)
    assert not unaligned.flags.aligned
    assert not unaligned.flags.writeable
    layouts = [
        x.t().contiguous().t(),
        x.repeat_interleave(2, 1)[:, ::2],
        x.clone().requires_grad_(),
        torch.nn.Parameter(x),
        unaligned,
        x.flip(0).numpy()[::-1],
    ]
    for each in layouts:
        assert torch.equal(torch.as_tensor(module(each)), module(x))
    assert_close(module(x[:1].expand(3, 4)), model(x[:1]).expand(3, 3))


def test_a_read_only_input_is_not_written_to():
    module, x = supple.compile(lambda x: x.add_(1), torch.ones(2)), np.ones(2, np.float32)
    x.flags.writeable = False
    with pytest.raises(supple.InputError, match="read-only"):
        module(x)
    assert x.tolist() == [1, 1]


def test_outputs_belong_to_the_caller():
    weight = torch.ones(3)
    module, x = supple.compile(lambda x: (x + 1, x + 1, x, weight)), torch.ones(3)
    first = module(x)
    for index, output in enumerate(module(x * 5)):
        output.fill_(index)
    assert_close(module(x), first)
    del module
    first[0].zero_()
    assert [output.tolist() for output in first] == [[0] * 3, [2] * 3, [1] * 3, [1] * 3]


def test_calls_from_several_threads(model):
    def function(x):
        return by_length(model(x))

    module, inputs = supple.compile(function), [torch.randn(n % 7 * n, 4) for n in range(200)]
    before = supple.stats().compilations
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(module, inputs))
    assert_close(results, [function(x) for x in inputs])
    assert supple.stats().compilations == before + 2


def test_weights_are_a_snapshot(model):
    model.forward = lambda x: by_length(model[0](x))
    x = torch.randn(5, 4)
    module, want = supple.compile(model, x), model(x)
    for weight in model.parameters():
        weight.data.zero_()
    assert_close(module(x), want)
    with pytest.raises(supple.InputError, match="model has changed"):
        module(x[:1])


def test_variants_have_a_limit():
    module, limit = supple.compile(lambda x: x * int(x.shape[0])), supple._core.max_variants
    for length in range(limit):
        assert module(torch.ones(length)).sum() == length * length
    with pytest.raises(supple.InputError, match=f"already has {limit} variants"):
        module(torch.ones(limit))
    assert module(torch.ones(2)).tolist() == [2, 2]


def test_saving_keeps_the_variants_so_far(path):
    module, long, short = supple.compile(by_length), torch.ones(5), torch.ones(2)
    module(long)
    module.save(path)
    loaded = supple.load(path)
    with pytest.raises(supple.InputError, match=r"test_module.py:\d+.*x_0 >= 4.*Compile the model"):
        loaded(short)
    module(short)
    module.save(path)
    assert_close(loaded(long), long * 2)
    assert_close([supple.load(path)(x) for x in (short, long)], [short - 1, long * 2])


def test_variants_share_their_weights(path):
    weight = torch.randn(256, 256)
    module = supple.compile(lambda x: by_length(x @ weight))
    for length in (2, 5):
        module(torch.ones(length, 256))
    module.save(path)
    assert path.stat().st_size < 1.5 * weight.nbytes


def lookup(ids, offsets):
    return torch.arange(10.0)[ids] @ offsets


IDS, OFFSETS = torch.tensor([[1, 2, 3]]), torch.ones(3)


@pytest.mark.parametrize("is_loaded", [False, True])
@pytest.mark.parametrize(
    ("args", "kwargs", "reason"),
    [
        ((IDS[0], OFFSETS), {}, "'ids'.*rank"),
        ((IDS, OFFSETS.double()), {}, "'offsets'.*float32.*float64"),
        ((IDS, OFFSETS.cfloat()), {}, "complex64"),
        ((IDS, OFFSETS.cfloat().numpy()), {}, "complex64"),
        ((IDS, OFFSETS.cfloat().conj().imag), {}, "resolve_neg"),
        ((IDS, OFFSETS[:2]), {}, r"matmul at test_module.py:\d+.*\[1, 3\] and \[2\]"),
        ((IDS * 4, OFFSETS), {}, r"test_module.py:\d+.*index 12 is out of range.*size 10"),
        ((IDS - 12, OFFSETS), {}, "index -11 is out of range"),
        ((IDS,), {}, r"takes 2 arguments \(ids, offsets\), but was given 1"),
        ((IDS, OFFSETS, OFFSETS), {}, "takes 2 arguments.*given 3"),
        ((IDS,), {"offset": OFFSETS}, r"given 2 \(ids, offset\)"),
        ((IDS, OFFSETS), {"ids": IDS}, "'ids' was given twice"),
        ((IDS, "text"), {}, "'offsets' must be a tensor"),
        ((IDS, object()), {}, "offsets is a object"),
        ((IDS, OFFSETS.to("meta")), {}, "meta|device|CPU"),
        ((IDS, OFFSETS.to_sparse()), {}, "sparse|dense"),
    ],
)
def test_bad_arguments(args, kwargs, reason, is_loaded, path):
    module = supple.compile(lookup, (IDS, OFFSETS))
    if is_loaded:
        module.save(path)
        module = supple.load(path)
    with pytest.raises(supple.InputError, match=reason):
        module(*args, **kwargs)
    assert module(IDS, OFFSETS).tolist() == [6]


def test_a_result_too_large_for_memory():
    module = supple.compile(lambda x, n: x.repeat(n, n), (torch.ones(2), 3))
    for count in (2**27, 2**40):
        with pytest.raises(supple.InputError, match=r"memory|no tensor can have"):
            module(torch.ones(2), count)
    assert module(torch.ones(2), 1).tolist() == [[1, 1]]


def test_bad_files(module, path):
    with pytest.raises(supple.Error, match=f"{path.name}.*No such file"):
        supple.load(path)
    with pytest.raises(supple.Error, match="absent"):
        module.save(path.parent / "absent" / path.name)
    module.save(path)
    whole = path.read_bytes()
    middle = len(whole) // 2
    flipped = whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :]
    for content in (b"", whole[:5], whole[:middle], whole[:-1], flipped, b"text" * 100):
        path.write_bytes(content)
        with pytest.raises(supple.Error, match=path.name):
            supple.load(path)


@pytest.mark.parametrize(
    ("options", "reason"),
    [
        ({"model": 3}, "cannot compile a int"),
        ({"threads": 0}, "threads"),
        ({"target": "vax"}, "no target 'vax'"),
        ({"example_inputs": torch.ones(2, 5)}, r"aten.linear.*\[2, 5\]"),
        ({"example_inputs": (object(),)}, "input is a object"),
    ],
)
def test_bad_options(model, options, reason):
    with pytest.raises(supple.Error, match=reason):
        supple.compile(**{"model": model, "example_inputs": torch.ones(2, 4)} | options)


def test_a_saved_module_needs_only_numpy(model, path):
    from transformers.modeling_outputs import BaseModelOutput

    x, arrays = torch.randn(37, 4), path.with_suffix(".npz")
    module = supple.compile(lambda x, scale: BaseModelOutput(model(x).sin() * scale), (x[:2], 1.0))
    module.save(path)
    np.savez(arrays, x=x.numpy(), want=module(x, 0.3).last_hidden_state.numpy())
    script = """
        import importlib, sys
        for name in ("torch", "onnx"):
            sys.modules[name] = None
            try:
                importlib.import_module(name)
            except ImportError:
                continue
            raise AssertionError(name)
        import numpy, supple
        arrays = numpy.load(sys.argv[2])
        got = supple.load(sys.argv[1])(arrays["x"], scale=0.3)["last_hidden_state"]
        assert got.tobytes() == arrays["want"].tobytes()
    """
    run_python(script, path, arrays)


def test_importing_supple_imports_neither_torch_nor_onnx():
    run_python("import sys, supple; assert not {'torch', 'onnx'} & sys.modules.keys()")
