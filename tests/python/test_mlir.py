"""Short MLIR texts. test_mlir_converters.py has what the real converters write."""

import random
import re
from pathlib import Path

import numpy as np
import pytest
import torch

import supple
from onnx_models import floats
from program import supple as program

ALIASES = """!v = !torch.vtensor<[?],f32>
!m = !torch.vtensor<[?,?],f32>
!flag = !torch.vtensor<[],i1>
!count = !torch.vtensor<[],si64>
"""
OPSET = "attributes {torch.onnx_meta.opset_version = 21 : si64}"
SCALE = """// Weights come after the module, and so may locations.
#first = loc("image")
module @jit attributes {torch.debug_module_name = "Net", unit} {
  func.func @main(%arg0: !torch.vtensor<[?,2],f32> {some.note} loc(#first))
      -> (!torch.vtensor<[?,2],f32> {jax.result_info = "y"}) {
    %0 = torch.vtensor.literal(dense_resource<w.0> : tensor<2xf32>) : !torch.vtensor<[2],f32>
    %float-2.5e00 = torch.constant.float -2.500000e+00 loc(unknown)
    %1 = torch.aten.add.Tensor %arg0, %0, %float-2.5e00 : !torch.vtensor<[?,2],f32>,
      !torch.vtensor<[2],f32>, !torch.float -> !torch.vtensor<[?,2],f32> loc(#call)
    return %1 : !torch.vtensor<[?,2],f32> loc(#line)
  } loc(fused<"why">[#line, "x"("y.py":1:2 to :9)])
}
#line = loc("net.py":30:4)
#call = loc(callsite(#line at "main.py":3:0))
{-#
  dialect_resources: {
    builtin: {
      w.0: "0x040000000000803F00000040",
      "un used": "0x04000000"
    }
  }
#-}
"""
GENERIC = """"builtin.module"() ({
  "func.func"() <{function_type = (!m) -> !v, sym_name = "f"}> ({
  ^bb0(%x: !m):
    %0 = "torch.constant.int"() <{value = 1 : i64}> : () -> !torch.int
    %1 = "torch.constant.bool"() {value = false} : () -> !torch.bool
    %2:2 = "torch.aten.max.dim"(%x, %0, %1) : (!m, !torch.int, !torch.bool) -> (!v, !torch.vtensor)
    %3 = "torch.operator"(%2#0, %2#1) <{name = "torch.aten.mul.Tensor"}>
      : (!v, !torch.vtensor) -> !v
    "func.return"(%3) : (!v) -> ()
  }) : () -> ()
}) : () -> ()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def compiled(text, aliases=ALIASES):
    Path("model.mlir").write_text(aliases + text)
    return supple.compile("model.mlir")


def refusal(text, aliases=""):
    with pytest.raises(supple.CompileError) as caught:
        compiled(text, aliases)
    return str(caught.value)


def assert_close(result, expected):
    np.testing.assert_allclose(result, expected, 1e-5, 1e-6, strict=True)


def test_resources_locations_and_argument_names():
    module, x = compiled(SCALE, ""), floats(3, 2)
    assert_close(module(image=x), x - np.float32([2.5, 5]))
    problem = refusal(SCALE.replace("[?,2]", "[?,3]"))
    assert "aten.add.Tensor at model.mlir:8 (net.py:30): " in problem


def test_the_generic_form():
    x = floats(3, 4)
    assert_close(compiled(GENERIC)(x), x.max(1) * x.argmax(1).astype(np.float32))


@pytest.mark.parametrize(
    ("encoding", "newline"), [("utf-8", "\r\n"), ("utf-8-sig", "\n"), ("utf-8", "\r")]
)
def test_text_as_other_editors_save_it(encoding, newline):
    printed = []
    for options in [{}, {"encoding": encoding, "newline": newline}]:
        Path("MODEL.MLIR").write_text(SCALE, **options)
        printed.append(program("opt", "MODEL.MLIR").stdout)
    assert printed[0] == printed[1]
    assert "MODEL.MLIR:8" in printed[0]


@pytest.mark.parametrize(
    ("elements", "expected"),
    [
        ("<[[1, -2], [3, 4]]> : tensor<2x2xsi8>", np.int8([[1, -2], [3, 4]])),
        ("<1.5> : tensor<2x0x3xf32>", np.zeros((2, 0, 3), np.float32)),
        ("<> : tensor<0xsi64>", np.int64([])),
        ("<0xFF800000> : tensor<3xf32>", np.float32([-np.inf] * 3)),
        ("<[9.997550e-02, 0x7E00]> : tensor<2xf16>", np.float16([0.1, np.nan])),
        ("<1.401300e-45> : tensor<f32>", np.float32(1e-45)),
        ('<"0x0100FEFF"> : tensor<2xsi16>', np.int16([1, -2])),
        ("<[true, false]> : tensor<2xi1>", np.array([True, False])),
        ('<"0x0501"> : tensor<9xi1>', np.bool_([1, 0, 1, 0, 0, 0, 0, 0, 1])),
        ('<"0x010001"> : tensor<3xi1>', np.bool_([1, 0, 1])),
        ("<true> : tensor<3xi1>", np.bool_([1, 1, 1])),
        ("<18446744073709551615> : tensor<ui64>", np.uint64(2**64 - 1)),
    ],
)
def test_dense_elements(elements, expected):
    module = compiled(f"""func.func @f(%x: !v) -> !torch.vtensor {{
      %0 = torch.vtensor.literal(dense{elements}) : !torch.vtensor
      return %0 : !torch.vtensor }}""")
    np.testing.assert_array_equal(module(floats(1)), expected, strict=True)


def test_onnx_attributes_absent_inputs_and_calls():
    module = compiled(f"""module {{
      func.func private @"Half|x"(%x: !m) -> !m {OPSET} {{
        %0 = torch.operator "onnx.LeakyRelu"(%x) {{torch.onnx.alpha = 0x3F000000 : f32}}
          : (!m) -> !m
        return %0 : !m
      }}
      func.func @graph(%x: !m) -> !torch.vtensor<[7],si8> {OPSET} {{
        %none = torch.constant.none
        %0 = torch.operator "onnx.Constant"() {{torch.onnx.value = dense<1.0> : tensor<f32>}}
          : () -> !torch.vtensor<[],f32>
        %1 = torch.operator "onnx.Clip"(%x, %none, %0) : (!m, !torch.none, !torch.vtensor) -> !m
        %2 = call @"Half|x"(%1) : (!m) -> !m
        %3 = torch.operator "onnx.Transpose"(%2) {{torch.onnx.perm = [1 : si64, 0 : si64]}}
          : (!m) -> !torch.none
        return %3 : !torch.none
      }}
    }}""")
    x = floats(3, 5)
    assert_close(module(x), np.where(x < 0, x / 2, x.clip(max=1)).T)


def test_an_onnx_branch_has_its_else_region_first():
    module = compiled(f"""func.func @f(%c: !flag, %n: !count, %x: !v) -> !v {OPSET} {{
      %none = torch.constant.none
      %y = torch.operator "onnx.Loop"(%n, %none, %x) : (!count, !torch.none, !v) -> !v {{
      ^bb0(%i: !count, %on: !flag, %a: !v):
        %b = torch.operator "onnx.If"(%c) : (!flag) -> !v {{
          %0 = torch.operator "onnx.Sub"(%a, %x) : (!v, !v) -> !v
          torch.operator_terminator %0 : !v
        }}, {{
          %0 = torch.operator "onnx.Add"(%a, %x) : (!v, !v) -> !v
          torch.operator_terminator %0 : !v
        }}
        torch.operator_terminator %on, %b : !flag, !v
      }}
      return %y : !v
    }}""")
    x = floats(4)
    assert_close(module(np.array(True), np.array(3), x), 4 * x)
    assert_close(module(np.array(False), np.array(3), x), -2 * x)


def test_branches_and_loops_whose_sizes_change():
    module = compiled("""func.func @f(%x: !v, %n: !torch.int) -> (!v, !torch.int) {
      %true = torch.constant.bool true
      %0 = torch.constant.int 0
      %2 = torch.constant.int 2
      %20 = torch.constant.int 20
      %y, %sum = torch.prim.Loop %n, %true, init(%x, %0) {
      ^bb0(%i: !torch.int, %a: !v, %s: !torch.int):
        %rest = torch.aten.remainder.int %i, %2 : !torch.int, !torch.int -> !torch.int
        %even = torch.aten.eq.int %rest, %0 : !torch.int, !torch.int -> !torch.bool
        %b = torch.prim.If %even -> (!v) {
          %both = torch.prim.ListConstruct %a, %x : (!v, !v) -> !torch.list<vtensor>
          %r = torch.aten.cat %both, %0 : !torch.list<vtensor>, !torch.int -> !v
          torch.prim.If.yield %r : !v
        } else {
          %r = torch.aten.neg %a : !v -> !v
          torch.prim.If.yield %r : !v
        }
        %size = torch.aten.size.int %b, %0 : !v, !torch.int -> !torch.int
        %t = torch.aten.add.int %s, %size : !torch.int, !torch.int -> !torch.int
        %on = torch.aten.lt.int %size, %20 : !torch.int, !torch.int -> !torch.bool
        torch.prim.Loop.condition %on, iter(%b, %t : !v, !torch.int)
      } : (!torch.int, !torch.bool, !v, !torch.int) -> (!v, !torch.int)
      return %y, %sum : !v, !torch.int
    }""")
    for size, trips in [(3, 0), (3, 4), (0, 2), (7, 100)]:
        x = y = floats(size)
        total = 0
        for i in range(trips):
            y = -y if i % 2 else np.concatenate([y, x])
            total += len(y)
            if len(y) >= 20:
                break
        result = module(x, np.array(trips))
        assert_close(result[0], y)
        assert result[1] == total


def test_a_raised_exception_is_a_check():
    module = compiled("""func.func @f(%x: !v) -> !v {
      %why = torch.constant.str "it is \\22empty\\22"
      %n = torch.aten.numel %x : !v -> !torch.int
      %some = torch.aten.Bool.int %n : !torch.int -> !torch.bool
      torch.prim.If %some -> () {
        torch.prim.If.yield
      } else {
        torch.prim.RaiseException %why, %why : !torch.str, !torch.str
        torch.prim.If.yield
      }
      return %x : !v
    }""")
    assert_close(module(floats(2)), floats(2))
    with pytest.raises(supple.InputError, match='it is "empty"'):
        module(floats(0))


def test_symbolic_shapes_name_and_relate_the_sizes():
    module = compiled("""func.func @f(%x: !v, %y: !v) -> !v {
      %s = torch.symbolic_int "rows" {min_val = 2, max_val = 8} : !torch.int
      torch.bind_symbolic_shape %x, [%s], affine_map<()[s0] -> (s0 * 2 - 1)> : !v
      torch.bind_symbolic_shape %y, [%s], affine_map<()[s0] -> (s0)> : !v
      return %y : !v
    }""")
    assert_close(module(floats(1), floats(1)), floats(1))
    with pytest.raises(supple.InputError, match="declared to be 5, but is 4"):
        module(floats(4), floats(3))
    with pytest.raises(supple.InputError, match="rows is declared to be at most 8, but is 9"):
        module(floats(17), floats(9))


def test_a_mutable_argument_is_written():
    module = compiled("""func.func @f(%x: !torch.tensor<[?],f32>) -> !v {
      %old = torch.copy.to_vtensor %x : !v
      %new = torch.aten.neg %old : !v -> !v
      torch.overwrite.tensor.contents %new overwrites %x : !v, !torch.tensor<[?],f32>
      return %old : !v
    }""")
    x = floats(3)
    assert_close(module(x), floats(3))
    assert_close(x, -floats(3))


def test_a_structure_that_depends_on_a_size_waits_for_a_call():
    module = compiled("""func.func @f(%x: !m) -> !torch.list<vtensor> {
      %0 = torch.constant.int 0
      %rows = torch.aten.unbind.int %x, %0 : !m, !torch.int -> !torch.list<vtensor>
      return %rows : !torch.list<vtensor>
    }""")
    for x in [floats(2, 3), floats(4, 1)]:
        assert_close(np.stack(module(x)), x)


def operation(name, *operands):
    """A function of the tensors among the operands, with the others as constants."""
    lines, parameters = [], []

    def value(operand):
        label = f"%{len(lines) + len(parameters)}"
        if isinstance(operand, torch.Tensor):
            element = {torch.float32: "f32", torch.int64: "si64"}[operand.dtype]
            parameters.append(
                f"{label}: !torch.vtensor<[{','.join('?' * operand.dim())}],{element}>"
            )
        elif isinstance(operand, list):
            items = ", ".join(map(value, operand))
            label = f"%{len(lines) + len(parameters)}"
            lines.append(f"{label} = torch.prim.ListConstruct {items} : () -> !torch.list<any>")
        else:
            kind = "none" if operand is None else type(operand).__name__
            text = {"none": "", "str": f'"{operand}"'}.get(kind, str(operand).lower())
            lines.append(f"{label} = torch.constant.{kind} {text}")
        return label

    lines.append(f"%r = torch.{name} {', '.join(map(value, operands))} : () -> !torch.any")
    return f"func.func @f({', '.join(parameters)}) {{\n" + "\n".join(lines) + "\nreturn %r\n}"


X = torch.from_numpy(floats(2, 3, 4))
MASKED = torch.tensor([[1.0, -torch.inf], [-torch.inf, -torch.inf]])


@pytest.mark.parametrize(
    "case",
    [
        ("aten.broadcast_to", X, [5, -1, 3, 4]),
        ("aten._adaptive_avg_pool3d", X[None], [1, 2, 2]),
        ("aten.dot", X[0, 0], X[1, 1]),
        ("aten.mv", X[0], X[1, 1]),
        ("aten._safe_softmax", MASKED, 1, None),
        ("aten._shape_as_tensor", X),
        ("aten.isfinite", MASKED),
        ("aten.logaddexp", MASKED, MASKED[:1]),
        ("aten.prelu", X, X[0, :, 0]),
        ("aten.tile", X, [2]),
        ("aten.reflection_pad2d", X, [1, 2, 0, 1]),
        ("aten.replication_pad1d", X, [3, 2]),
        ("aten.__interpolate.size_list_scale_list", X, [7], None, "linear", True, None, False),
        ("aten.to.dtype", X * 9, 3, False, False, 0),
        ("aten.tensor", [[1, 2], [3, 4]], None, None, False),
        ("prims.collapse", X, 0, 1),
        ("prims.split_dim", X, 2, 2),
        ("prims.sum", X, [0, 2]),
        ("prims.var", X, [1], 0.0),
        ("aten.floordiv.int", -7, 2),
        ("aten.remainder.int", -7, 2),
        ("aten.div.int", 7, 2),
        ("aten.sub.float_int", 1.5, 2),
        ("aten.ceil.float", -1.5),
        ("aten.gt.float", 1.5, 1.5),
        ("aten.Bool.float", -0.0),
    ],
    ids=lambda case: case[0],
)
def test_operators_beyond_the_aten_table(case):
    name, *operands = case
    namespace, packet, *overload = name.split(".")
    judge = getattr(getattr(getattr(torch.ops, namespace), packet), (*overload, "default")[0])
    expected = np.asarray(operands[0] if name == "aten.tensor" else judge(*operands))
    tensors = [each.numpy() for each in operands if isinstance(each, torch.Tensor)]
    result = compiled(operation(name, *operands))(*tensors)
    np.testing.assert_allclose(np.asarray(result, float), expected.astype(float), 1e-5, strict=True)
    assert np.asarray(result).dtype == expected.dtype


def test_a_function_is_chosen_by_name():
    text = "func.func @a(%x: !v) { return %x : !v } func.func @b(%y: !m) { return %y : !m }"
    assert "the functions a, b" in refusal(text, ALIASES)
    assert "(y: f32[" in program("inspect", "model.mlir", "--function=b").stdout


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("%arg0, %0, %f", "%arg0, ^%7, %f", "%7 is not defined"),
        ("%1 = torch", "^%0 = torch", "%0 is defined twice"),
        ("[2],f32>, !torch.float", "[2,^],f32>, !torch.float", "expected a size or '?'"),
        ("-2.500000e+00 loc", "^-2.5.0 loc", "expected a number"),
        ("dense_resource<w.0>", "^dense_resource<w.1>", "the resource 'w.1' is not in the file"),
        ("dense_resource<w.0>", "^dense_resource<__elided__>", "left out"),
        ("dense_resource<w.0>", "dense<^[1.0, 2.0, 3.0]>", "3 items, but its type has 2"),
        ("dense_resource<w.0>", "dense<[1.0, ^1.0e39]>", "expected a value"),
        ("dense_resource<w.0>", '^dense<"0x001122">', "needs 8 bytes, but has 3"),
        ("dense_resource<w.0> : tensor<2x", "^dense<0.0> : tensor<99999x99999x", "at most 2 GB"),
        ('"0x04000000"', '^"0x0400000G"', "hexadecimal digits"),
        ("loc(#call)", "loc(#call ^#line)", "expected ')'"),
        ("    return %1", "    ^^bb1: return %1", "several blocks"),
    ],
)
def test_a_syntax_error_has_a_line_a_column_and_a_caret(old, new, problem):
    """The first ^ marks the place."""
    assert SCALE.count(old) == 1
    before, after = SCALE.replace(old, new).split("^", 1)
    line, start = before.count("\n") + 1, before.rpartition("\n")[2]
    message, shown, caret = refusal(before + after).split("\n")[-3:]
    assert f"model.mlir:{line}:{len(start) + 1}: " in message
    assert problem in message
    assert shown[len(caret) - 1 :].startswith(after[:3])


BOMB = "#a0 = [1, 1]\n" + "".join(f"#a{i + 1} = [#a{i}, #a{i}]\n" for i in range(60))


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        ("", "no public function"),
        ("version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        ("module {" * 10**5, "nested more than"),
        ("#a = " + "[" * 10**5, "nested more than"),
        ("!a = " + "tuple<" * 10**5, "nested more than"),
        ("a.b " + "(" * 10**5, "nested more than"),
        ("a.b loc(" + "callsite(" * 10**5, "nested more than"),
        (BOMB, "aliases expand"),
        ("%a:99999999999 = a.b", "number of the results"),
        ("!a = tensor<" + "1x" * 40 + "f32>", "rank may be at most"),
        ("func.func @f() { call @f() : () -> ()\n return }", "calls itself"),
        ("func.func @f() { call @g() : () -> ()\n return }", "'g' has no body"),
        ("func.func @f() { %0 = torch.constant.none }", "must end with"),
        ("func.func @f(%x: !torch.vtensor) { return %x }", "element type is not given"),
        (operation("aten.relu", X, X), r"takes 1 operands \(self\), but is given 2"),
        (operation("aten.mul.Tensor", X, None), "operand 'other' is missing"),
        (operation("aten.floordiv.int", 1, 0), "division by zero"),
        (
            "func.func @f() {\nstablehlo.a\ntorch.aten.b\ntorch.aten.b\nreturn }",
            "aten.b at model.mlir:3 and 1 more\n  stablehlo.a at model.mlir:2",
        ),
    ],
    ids=lambda text: text[:20],
)
def test_refusals(text, problem):
    assert re.search(problem, refusal(text))


def test_bytecode_is_refused_as_such():
    Path("model.mlirbc").write_bytes(b"ML\xefR\x0d")
    assert "bytecode" in program("compile", "model.mlirbc", status=1).stderr


@pytest.mark.parametrize("text", [SCALE, ALIASES + GENERIC], ids=["custom", "generic"])
def test_damaged_text_compiles_or_is_refused(text):
    generator, refused = random.Random(0), 0
    for _ in range(300):
        at = generator.randrange(len(text))
        inserted = generator.choice(["", *'%#!<>()[]{}":,=-x0?'])
        try:
            compiled(text[:at] + inserted + text[at + generator.choice([0, 1, 9, 9999]) :], "")
        except supple.CompileError as error:
            assert "model.mlir" in str(error)
            refused += 1
    assert refused > 150
