#include "frontend/mlir/elements.h"
#include "frontend/mlir/torch_call.h"

namespace supple::mlir {
namespace {

using C = const TorchCall&;
using aten::Number;
using Kind = Number::Kind;

Argument literal(C c) {
  const Attribute& value = c.operation.get("value");
  auto data = std::make_shared<Data>(c.module.elements(value));
  const std::optional<ElementType> element = find_element_type(value.type.element());
  if (!element || !element->dtype)
    throw CompileError("the element type {} is not supported", value.type.element());
  const std::vector<int64_t> shape = value.type.sizes();
  return build::constant(c.graph, *element->dtype, {shape.begin(), shape.end()}, std::move(data));
}

Argument constant_number(C c) {
  const Attribute& value = c.operation.get("value");
  return value.is_real() ? real(Real(value.real())) : Argument(Size(value.integer()));
}

Number number_of(C c) {
  return c[0].find<Number>() != nullptr ? c.number(0)
                                        : c.aten("item", {{"self", c[0]}}).as<Number>();
}

Size is_true(const Number& number) {
  if (number.kind != Kind::Real) return ne(number.value, 0);
  return negate(both(Size::apply(SizeOp::RealLessEqual, {number.value, 0}),
                     Size::apply(SizeOp::RealLessEqual, {0, number.value})));
}

Argument item_of_list(C c) {
  const List& items = c.list(0);
  const int64_t position = c.graph.pin(c[1].size()), count = std::ssize(items);
  if (position < -count || position >= count)
    throw CompileError("a list of {} has no item {}", count, position);
  return items[position < 0 ? position + count : position];
}

Argument slice_of_list(C c) {
  const List& items = c.list(0);
  const int64_t step = c.graph.pin(c[3].size());
  if (step <= 0) throw CompileError("the step must be positive");
  const ops::Range range =
      ops::slice_range(c.graph, std::ssize(items), c[1].is_none() ? 0 : c[1].size(),
                       c[2].is_none() ? INT64_MAX : c[2].size(), step);
  List part;
  for (int64_t i = 0, start = c.graph.pin(range.start), count = c.graph.pin(range.count); i < count;
       ++i)
    part.push_back(items[start + (i * step)]);
  return part;
}

Argument joined_lists(C c) {
  List all = c.list(0);
  constexpr size_t kLongest = 1 << 16;
  if (all.size() + c.list(1).size() > kLongest)
    throw CompileError("a list may have at most {} items", kLongest);
  all.insert(all.end(), c.list(1).begin(), c.list(1).end());
  return all;
}

/// A list is copied where it is used, so lists of lists of lists could fill any memory.
Argument construct(C c) {
  for (const Argument& operand : c.operands) {
    const auto* inner = operand.find<List>();
    if (inner != nullptr && std::ranges::any_of(*inner, [](const Argument& item) {
          return item.find<List>() != nullptr;
        }))
      throw CompileError("lists and tuples may be nested at most two deep");
  }
  return c.operands;
}

Argument unpack(C c) {
  const List& items = c.list(0);
  if (items.size() != c.operation.results.size())
    throw CompileError("it has {} results, but the list has {} items", c.operation.results.size(),
                       items.size());
  return items.size() == 1 ? items[0] : items;
}

Size lists_are_equal(C c) {
  if (c.list(0).size() != c.list(1).size()) return 0;
  Size holds = 1;
  for (size_t i = 0; i < c.list(0).size(); ++i)
    holds = both(holds, eq(c.list(0)[i].size(), c.list(1)[i].size()));
  return holds;
}

Size count_true(C c) {
  Size count = 0;
  for (const Argument& item : c.list(0)) count = count + is_true(item.as<Number>());
  return count;
}

Size are_both_none(C c) {
  if (!c[0].is_none() && !c[1].is_none())
    throw CompileError("only a comparison with None is supported");
  return c[0].is_none() == c[1].is_none() ? 1 : 0;
}

Argument assertion(C c) {
  c.graph.require(is_true(c.number(0)), c.operation.get("message").text);
  return {};
}

Argument overwrite(C c) {
  c.tensor(1).write(c.tensor(0).read());
  return {};
}

Argument number_as_tensor(C c) {
  constexpr std::array kTypes = {DType::Bool, DType::I64, DType::F64};
  return c.number(0).as(c.graph, kTypes[static_cast<size_t>(c.number(0).kind)]);
}

bool has_real(C c) { return c.number(0).kind == Kind::Real || c.number(1).kind == Kind::Real; }

/// Python's arithmetic: on integers unless either number is a float.
auto binary(Size (*on_integers)(Size, Size), Real (*on_reals)(Real, Real)) {
  return [=](C c) {
    return has_real(c) ? real(on_reals(c.number(0).real(), c.number(1).real()))
                       : Argument(on_integers(c.number(0).value, c.number(1).value));
  };
}

/// Requires the divisor not to be zero first.
template <class Function>
auto dividing(Function divide) {
  return [=](C c) -> Argument {
    c.graph.require(is_true(c.number(1)), "division by zero");
    return divide(c);
  };
}

Real sum(Real a, Real b) { return a.combine(SizeOp::RealAdd, b); }
Real difference(Real a, Real b) { return sum(a, b * Real(-1)); }

Size at_most(C c, size_t a, size_t b) {
  return has_real(c) ? Size::apply(SizeOp::RealLessEqual,
                                   {c.number(a).real().bits(), c.number(b).real().bits()})
                     : le(c.number(a).value, c.number(b).value);
}
Size below(C c, size_t a, size_t b) {
  return has_real(c) ? both(at_most(c, a, b), negate(at_most(c, b, a)))
                     : lt(c.number(a).value, c.number(b).value);
}
Size equal(C c) {
  return has_real(c) ? both(at_most(c, 0, 1), at_most(c, 1, 0))
                     : eq(c.number(0).value, c.number(1).value);
}

Argument negative(C c) {
  return c.number(0).kind == Kind::Real ? real(c.number(0).real() * Real(-1))
                                        : Argument(-c.number(0).value);
}

Argument ceiling(C c) {
  return c.number(0).kind == Kind::Real ? -(c.number(0).real() * Real(-1)).floor().truncate()
                                        : c.number(0).value;
}

}  // namespace

TorchTable torch_builtins() {
  TorchTable table = {
      {"constant.int", [](C c) { return Size(c.operation.get("value").integer()); }},
      {"constant.float", [](C c) { return real(Real(c.operation.get("value").real())); }},
      {"constant.bool", [](C c) { return truth(c.operation.get("value").integer() != 0 ? 1 : 0); }},
      {"constant.number", constant_number},
      {"vtensor.literal", literal},
      {"tensor.literal", literal},
      {"overwrite.tensor.contents", overwrite},
      {"runtime.assert", assertion},
      {"prim.ListConstruct", construct},
      {"prim.TupleConstruct", construct},
      {"prim.ListUnpack", unpack},
      {"prim.TupleUnpack", unpack},
      {"prim.TupleIndex", item_of_list},
      {"prim.NumToTensor.Scalar", number_as_tensor},
      {"prim.dtype", [](C c) { return c.tensor(0).dtype(); }},
      {"prim.device", [](C) { return std::string("cpu"); }},
      {"prim.layout", [](C) { return Size(0); }},
      {"prim.max.int", [](C c) { return max(c[0].size(), c[1].size()); }},
      {"prim.min.int", [](C c) { return min(c[0].size(), c[1].size()); }},
      {"aten.__getitem__.t", item_of_list},
      {"aten.slice.t", slice_of_list},
      {"aten.add.t", joined_lists},
      {"aten.len.t", [](C c) { return Size(std::ssize(c.list(0))); }},
      {"aten.eq.int_list", [](C c) { return truth(lists_are_equal(c)); }},
      {"aten.ne.int_list", [](C c) { return truth(negate(lists_are_equal(c))); }},
      {"aten.any.bool", [](C c) { return truth(ne(count_true(c), 0)); }},
      {"aten.all.bool", [](C c) { return truth(eq(count_true(c), std::ssize(c.list(0)))); }},
      {"aten.__is__", [](C c) { return truth(are_both_none(c)); }},
      {"aten.__isnot__", [](C c) { return truth(negate(are_both_none(c))); }},
      {"aten.size",
       [](C c) {
         const Shape shape = c.tensor(0).shape();
         return List(shape.begin(), shape.end());
       }},
      {"aten.size.int", [](C c) { return c.aten("sym_size", {{"self", c[0]}, {"dim", c[1]}}); }},
      {"aten.len.Tensor", [](C c) { return c.tensor(0).size(0); }},
      {"aten.dim", [](C c) { return Size(c.tensor(0).rank()); }},
      {"aten.numel", [](C c) { return product(c.tensor(0).shape()); }},
      {"aten.is_floating_point", [](C c) { return truth(is_float(c.tensor(0).dtype()) ? 1 : 0); }},
      {"aten.__and__.bool",
       [](C c) { return truth(both(is_true(c.number(0)), is_true(c.number(1)))); }},
      {"aten.__or__.bool",
       [](C c) { return truth(either(is_true(c.number(0)), is_true(c.number(1)))); }},
      {"aten.ScalarImplicit", number_of},
  };
  const auto add = [&](std::initializer_list<const char*> names,
                       const TorchTable::mapped_type& function) {
    for (const char* name : names) table[name] = function;
  };
  // Only the shapes of a function's arguments are taken on trust, and that is done beforehand.
  add({"constant.none", "prim.Uninitialized", "symbolic_int", "bind_symbolic_shape",
       "aten.sym_constrain_range"},
      [](C) { return Argument(); });
  add({"constant.str", "constant.device"}, [](C c) { return c.operation.get("value").text; });
  add({"tensor_static_info_cast", "derefine", "prim.unchecked_cast", "aten.list.t",
       "torch_c.from_builtin_tensor", "torch_c.to_builtin_tensor"},
      [](C c) { return c[0]; });
  add({"copy.to_tensor", "copy.to_vtensor"}, [](C c) { return c.tensor(0).read(); });
  add({"aten.Int.Tensor", "aten.Int.Scalar", "aten.Int.float", "aten.Int.bool", "aten.IntImplicit"},
      [](C c) { return Argument(number_of(c)).size(); });
  add({"aten.Float.Tensor", "aten.Float.Scalar", "aten.Float.int", "aten.FloatImplicit"},
      [](C c) { return real(number_of(c).real()); });
  add({"aten.Bool.Tensor", "aten.Bool.int", "aten.Bool.float"},
      [](C c) { return truth(is_true(number_of(c))); });
  return table;
}

TorchTable torch_arithmetic() {
  return {
      {"aten.add", binary([](Size a, Size b) { return a + b; }, sum)},
      {"aten.sub", binary([](Size a, Size b) { return a - b; }, difference)},
      {"aten.mul",
       binary([](Size a, Size b) { return a * b; }, [](Real a, Real b) { return a * b; })},
      {"aten.div", dividing([](C c) { return real(c.number(0).real() / c.number(1).real()); })},
      {"aten.floordiv",
       dividing(binary(floor_div, [](Real a, Real b) { return (a / b).floor(); }))},
      {"aten.remainder",
       dividing(binary(mod, [](Real a, Real b) { return difference(a, b * (a / b).floor()); }))},
      {"aten.pow",
       [](C c) { return real(c.number(0).real().combine(SizeOp::RealPow, c.number(1).real())); }},
      {"aten.sqrt",
       [](C c) { return real(c.number(0).real().combine(SizeOp::RealPow, Real(0.5))); }},
      {"aten.neg", negative},
      {"aten.ceil", ceiling},
      {"aten.eq", [](C c) { return truth(equal(c)); }},
      {"aten.ne", [](C c) { return truth(negate(equal(c))); }},
      {"aten.le", [](C c) { return truth(at_most(c, 0, 1)); }},
      {"aten.ge", [](C c) { return truth(at_most(c, 1, 0)); }},
      {"aten.lt", [](C c) { return truth(below(c, 0, 1)); }},
      {"aten.gt", [](C c) { return truth(below(c, 1, 0)); }},
      {"aten.__not__", [](C c) { return truth(negate(is_true(c.number(0)))); }},
  };
}

}  // namespace supple::mlir
