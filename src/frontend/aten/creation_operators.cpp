#include "frontend/aten/call.h"
#include "ops/abbreviation.h"
#include "ops/indexing.h"

namespace supple::aten {
namespace {

using C = const Call&;

Argument number(int64_t value) { return Size(value); }

Value filled(C c, const Argument& filler, DType dtype, const Shape& shape) {
  return ops::broadcast_to(filler.value(c.graph, c.dtype(dtype)), shape);
}

/// zeros, new_zeros and zeros_like, and the same for other fillers. Empty tensors hold zeros.
auto factory(std::optional<int64_t> constant) {
  return [constant](C c) -> Tensor {
    const Argument filler = constant ? number(*constant) : c["fill_value"];
    if (!c.has("self"))
      return filled(c, filler, constant ? DType::F32 : result_type({filler}), c.sizes("size"));
    if (c.has("size")) return filled(c, filler, c.self().dtype(), c.sizes("size"));
    return {filled(c, filler, c.self().dtype(), c.self().shape()),
            c.memory_order("preserve_format")};
  };
}

Tensor empty_strided(C c) {
  const Shape shape = c.sizes("size");
  const Sizes strides = c.sizes("stride");
  if (shape.size() != strides.size()) throw CompileError("needs a stride for each dimension");
  const DType dtype = c.has("self") ? c.self().dtype() : DType::F32;
  if (const std::optional<Axes> order = dense_order(c.graph, shape, strides))
    return {filled(c, number(0), dtype, shape), *order};
  Size length = 1;
  for (size_t i = 0; i < shape.size(); ++i) length = length + max(shape[i] - 1, 0) * strides[i];
  return Tensor(filled(c, number(0), dtype, {length})).as_strided(shape, strides, 0);
}

Tensor empty_permuted(C c) {
  const Value zeros = filled(c, number(0), DType::F32, c.sizes("size"));
  Axes order;
  for (const int64_t axis : c.integers("physical_layout"))
    order.push_back(normalize_axis(axis, zeros.rank()));
  if (!std::ranges::is_permutation(order, build::identity_permutation(zeros.rank())))
    throw CompileError("{} is not an order of {} dimensions", order, zeros.rank());
  return {zeros, order};
}

Value eye(C c) {
  const Value ones = build::iota(c.graph, {c.size("n"), c.size("m", c.size("n"))},
                                 eq(build::axis_variable(0), build::axis_variable(1)));
  return build::convert(ones, c.dtype(DType::F32));
}

Value arange(C c) {
  const Argument start = c.has("start") ? c["start"] : number(0),
                 step = c.has("step") ? c["step"] : number(1);
  const DType natural = result_type({start, c["end"], step, number(0)});
  // For int64 alone, PyTorch cuts the bounds to integers before it counts.
  if (!is_float(natural) || c.dtype(natural) == DType::I64)
    return build::convert(ops::arange(c.graph, start.size(), c.size("end"), step.size()),
                          c.dtype(natural));
  const Value reals = ops::arange(c.graph, start.as<Number>().real(), c["end"].as<Number>().real(),
                                  step.as<Number>().real(), c.dtype(natural));
  if (is_float(reals.dtype())) return reals;
  return build::convert(
      build::iota(c.graph, reals.shape(), start.size() + build::axis_variable(0) * step.size()),
      reals.dtype());
}

/// Even steps from both ends toward the middle. As in PyTorch, the ends are first rounded to the
/// result's type, and every later value to `precision`.
Value evenly_spaced(C c, DType precision) {
  const Size count = c.size("steps"), at = build::axis_variable(0);
  const DType dtype = c.dtype(DType::F32);
  const auto rounded = [&](Value x, std::optional<DType> to = std::nullopt) {
    return build::convert(build::convert(x, to.value_or(precision)), compute_type(precision));
  };
  const Value start = rounded(c["start"].value(c.graph, dtype)),
              end = rounded(c["end"].value(c.graph, dtype));
  const Value span = rounded(end - start, is_float(dtype) ? dtype : precision);
  const Value step = rounded(span / rounded(ops::scalar(c.graph, DType::I64, max(count - 1, 1))));
  const auto steps = [&](Size number) {
    return rounded(step * rounded(build::iota(c.graph, {count}, number)));
  };
  const Value is_early = build::iota(c.graph, {count}, lt(at, max(floor_div(count, 2), 1)));
  return ops::where(build::convert(is_early, DType::Bool), start + steps(at),
                    end - steps(count - 1 - at));
}

Value linspace(C c) {
  const DType dtype = c.dtype(DType::F32);
  return build::convert(evenly_spaced(c, is_float(dtype) ? dtype : DType::F64), dtype);
}

Value logspace(C c) {
  const Value exponents =
      ops::where(ops::scalar(c.graph, DType::Bool, eq(c.size("steps"), 1)),
                 c["start"].value(c.graph, DType::F64), evenly_spaced(c, DType::F64));
  return build::convert(ops::power(c["base"].value(c.graph, DType::F64), exponents),
                        c.dtype(DType::F32));
}

Values operands(C c) {
  const DType dtype = result_type(c.list("tensors"));
  Values parts;
  for (const Argument& part : c.list("tensors")) parts.push_back(part.value(c.graph, dtype));
  if (parts.empty()) throw CompileError("needs at least one tensor");
  return parts;
}

Value cat(C c) {
  Values parts = operands(c);
  // PyTorch skips tensors of shape [0], whatever the others' rank.
  const Value first = parts[0];
  const int rank = std::ranges::max(parts, {}, &Value::rank).rank();
  for (const Value part : parts) {
    if (part.rank() != 1 || rank == 1) continue;
    c.graph.require(eq(part.size(0), 0), "cannot join ", part.shape(), " to a tensor of rank ",
                    Size(rank));
  }
  std::erase_if(parts,
                [&](Value part) { return part.rank() == 1 && (rank > 1 || part.size(0) == 0); });
  return parts.empty() ? first
                       : ops::join(parts, normalize_axis(c.integer("dim"), parts[0].rank()));
}

Value stack(C c) {
  Values parts = operands(c);
  for (Value& part : parts) part = ops::unsqueeze(part, c.integer("dim"));
  return build::concat(parts, normalize_axis(c.integer("dim"), parts[0].rank()));
}

Tensor pad(C c) {
  Value x = c.x();
  const Sizes pads = c.sizes("pad");
  if (pads.size() % 2 != 0 || std::ssize(pads) / 2 > x.rank())
    throw CompileError("{} cannot pad a tensor of rank {}", to_string(pads), x.rank());
  Sizes before(x.rank()), after(x.rank());
  for (size_t i = 0; i < pads.size() / 2; ++i) {
    before[x.rank() - 1 - i] = pads[2 * i];
    after[x.rank() - 1 - i] = pads[(2 * i) + 1];
  }
  const std::string mode = c.text("mode");
  if (mode.empty() || mode == "constant")
    return laid_out_like_input(
        c, build::pad(x, (c.has("value") ? c["value"] : number(0)).value(c.graph, x.dtype()),
                      before, after));
  for (int axis = 0; axis < x.rank(); ++axis)
    x = ops::pad_from_self(x, axis, before[axis], after[axis], ops::border_named(mode));
  return mode == "circular" ? x : laid_out_like_input(c, x);
}

Tensor flip(C c) {
  Value x = c.x();
  for (const int64_t axis : c.integers("dims"))
    x = x.rank() == 0 ? x : ops::flip(x, normalize_axis(axis, x.rank()));
  return {x, c.self().memory_order()};
}

Value roll(C c) {
  const Sizes shifts = c.sizes("shifts");
  const std::vector<int64_t> axes = c.integers("dims");
  if (shifts.size() != std::max<size_t>(axes.size(), 1))
    throw CompileError("needs one shift for each of the dimensions {}", axes);
  Value x = c.x();
  if (axes.empty())
    return build::reshape(ops::roll(build::reshape(x, {x.count()}), 0, shifts[0]), x.shape());
  for (size_t i = 0; i < axes.size(); ++i)
    x = ops::roll(x, normalize_axis(axes[i], x.rank()), shifts[i]);
  return x;
}

Argument item(C c) {
  const Value x = c.x();
  c.graph.require(eq(x.count(), 1), "a tensor of shape ", x.shape(), " is not one number");
  if (is_float(x.dtype())) return Number{Number::Kind::Real, ops::real_from(x, "item").bits()};
  const Size value = ops::size_from(x, "item");
  return x.dtype() == DType::Bool ? Number{Number::Kind::Bool, ne(value, 0)}
                                  : Number{Number::Kind::Integer, value};
}

Argument assert_scalar(C c) {
  c.graph.require(ne(c.size("self"), 0), c.text("assert_msg"));
  return {};
}

Argument assert_tensor(C c) {
  c.graph.require(ne(ops::size_from(build::convert(c.x(), DType::Bool), "holds"), 0),
                  c.has("assert_msg") ? c.text("assert_msg") : "the model's assertion fails");
  return {};
}

Argument nothing(C /*c*/) { return {}; }

}  // namespace

Table creation_operators() {
  Table table = {
      {"_assert_async", assert_tensor},
      {"_assert_scalar", assert_scalar},
      {"_assert_tensor_metadata", nothing},
      {"_local_scalar_dense", item},
      {"arange", arange},
      {"cat", cat},
      {"constant_pad_nd", pad},
      {"copy", [](C c) { return filled(c, c["src"], c.self().dtype(), c.self().shape()); }},
      {"empty_permuted", empty_permuted},
      {"empty_strided", empty_strided},
      {"eye", eye},
      {"fill", [](C c) { return filled(c, c["value"], c.self().dtype(), c.self().shape()); }},
      {"flip", flip},
      {"item", item},
      {"linspace", linspace},
      {"logspace", logspace},
      {"new_empty_strided", empty_strided},
      {"pad", pad},
      {"repeat", [](C c) { return ops::tile(c.x(), c.sizes("repeats")); }},
      {"roll", roll},
      {"scalar_tensor", [](C c) { return filled(c, c["s"], DType::F32, {}); }},
      {"stack", stack},
      {"sym_constrain_range_for_size", nothing},
      {"sym_numel", [](C c) { return product(c.self().shape()); }},
      {"sym_size", [](C c) { return c.self().size(c.integer("dim")); }},
      {"tril", [](C c) { return ops::triangle(c.x(), c.size("diagonal"), false); }},
      {"triu", [](C c) { return ops::triangle(c.x(), c.size("diagonal"), true); }},
  };
  for (const auto* name :
       {"zeros", "zeros_like", "new_zeros", "zero", "empty", "empty_like", "new_empty"})
    table[name] = factory(0);
  for (const auto* name : {"ones", "ones_like", "new_ones"}) table[name] = factory(1);
  for (const auto* name : {"full", "full_like", "new_full"}) table[name] = factory(std::nullopt);
  return table;
}

}  // namespace supple::aten
