#include "frontend/aten/call.h"
#include "ops/activation.h"
#include "ops/reduction.h"
#include "ops/scatter.h"
#include "ops/selection.h"

namespace supple::aten {
namespace {

using C = const Call&;
using List = Argument::List;
using ops::Negative;

bool is_mask(const Tensor& index) {
  return index.dtype() == DType::Bool || index.dtype() == DType::U8;
}

/// A subscript, split into the view that its integers and slices make, and its index tensors.
struct Subscript {
  Tensor view;
  Values indices{};  // a mask is flat, and so are the axes of the view that it covers
  Axes axes{};

  void add_index(const Tensor& index, int axis) {
    Value value = index.read();
    if (is_mask(index)) {
      const Shape shape = view.shape();
      Size fits = axis + index.rank() <= view.rank() ? 1 : 0;
      for (int i = 0; fits != 0 && i < index.rank(); ++i)
        fits = both(fits, eq(shape[axis + i], index.size(i)));
      view.graph().require(fits, "a mask of shape ", index.shape(),
                           " does not fit a tensor of shape ", shape, " at dimension ", Size(axis));
      view = view.view(ops::merge_axes(view.shape(), axis, axis + index.rank()));
      value = build::reshape(build::convert(value, DType::Bool), {value.count()});
    }
    indices.push_back(value);
    axes.push_back(normalize_axis(axis, view.rank()));
  }

  Values positions() const {
    Values all = indices;
    for (Value& each : all) each = each.dtype() == DType::Bool ? ops::true_positions(each) : each;
    return all;
  }

  Tensor read() const {
    return indices.empty() ? view : Tensor(ops::index(view.read(), positions(), axes));
  }

  void write(Value value, Op combiner) const {
    int rank = view.rank() - static_cast<int>(axes.size());
    if (!indices.empty()) rank += std::ranges::max(indices, {}, &Value::rank).rank();
    while (value.rank() > rank) value = build::reshape(value, ops::without_axis(value.shape(), 0));
    if (indices.empty()) return view.write(combiner == ops::kReplace ? value : view.read() + value);
    // Filling through a mask needs no positions, and so no size that depends on data.
    if (indices.size() == 1 && indices[0].dtype() == DType::Bool && value.rank() == 0 &&
        combiner == ops::kReplace) {
      return view.write(
          ops::where(ops::along_axis(indices[0], axes[0], view.rank()), value, view.read()));
    }
    view.write(ops::put(view.read(), positions(), axes, value, combiner));
  }
};

/// How many of a tensor's axes an entry of a subscript takes.
int axes_taken(const Argument& entry) {
  if (entry.is_none() || entry.find<std::string>() != nullptr) return 0;
  const auto* index = entry.find<Tensor>();
  return index != nullptr && is_mask(*index) ? index->rank() : 1;
}

/// Each entry is None, "...", an integer, a tensor, or a slice as the list [start, stop, step].
Subscript subscript(C c) {
  const List& entries = c.list("index");
  int skipped = c.self().rank();
  for (const Argument& entry : entries) skipped -= axes_taken(entry);
  if (skipped < 0) throw CompileError("too many indices for a tensor of rank {}", c.self().rank());
  Subscript result{c.self()};
  Tensor& x = result.view;
  int axis = 0;
  for (const Argument& entry : entries) {
    if (entry.is_none()) {
      x = x.unsqueeze(axis++);
    } else if (entry.find<std::string>() != nullptr) {
      axis += skipped;
    } else if (const auto* bounds = entry.find<List>()) {
      const auto bound = [&](size_t i, Size otherwise) {
        return bounds->at(i).is_none() ? otherwise : bounds->at(i).size();
      };
      const int64_t step = Call::pin(c.graph, bound(2, 1));
      if (step <= 0) throw CompileError("the step must be positive");
      x = x.slice(axis,
                  ops::slice_range(c.graph, x.size(axis), bound(0, 0), bound(1, INT64_MAX), step));
      ++axis;
    } else if (const auto* index = entry.find<Tensor>();
               index != nullptr && (index->rank() > 0 || is_mask(*index))) {
      result.add_index(*index, axis++);
    } else if (index == nullptr && entry.as<Number>().kind != Number::Kind::Integer) {
      throw CompileError("an index must be an integer, a slice or a tensor");
    } else {
      x = x.select(normalize_axis(axis, x.rank()), entry.size());
    }
  }
  return result;
}

Argument set_item(C c) {
  subscript(c).write(c["value"].value(c.graph, c.self().dtype()), ops::kReplace);
  return {};
}

/// Each of the operator's `indices` is a tensor, or None for a whole axis.
Subscript by_tensors(C c, const Tensor& x) {
  Subscript result{x};
  int axis = 0;
  for (const Argument& entry : c.list("indices")) {
    if (!entry.is_none()) result.add_index(entry.as<Tensor>(), axis);
    ++axis;
  }
  return result;
}

Tensor index_put(C c) {
  const Tensor copy(c.x(), c.self().memory_order());
  by_tensors(c, copy).write(c["values"].value(c.graph, copy.dtype()),
                            c.flag("accumulate") ? Op::Add : ops::kReplace);
  return copy;
}

/// A tensor and its mask, broadcast together and flattened.
std::pair<Value, Value> flat_with_mask(C c, const Shape& shape) {
  const auto flat = [&](Value value) {
    return build::reshape(ops::broadcast_to(value, shape), {product(shape)});
  };
  return {flat(c.x()), flat(c.tensor("mask"))};
}

Value masked_select(C c) {
  const auto [x, mask] =
      flat_with_mask(c, ops::broadcast_shapes(c.graph, c.self().shape(), c.tensor("mask").shape()));
  return ops::index(x, {ops::true_positions(mask)}, {0});
}

Value masked_scatter(C c) {
  const Shape shape = ops::broadcast_shapes(c.graph, c.self().shape(), c.tensor("mask").shape());
  const auto [x, mask] = flat_with_mask(c, shape);
  const Value positions = ops::true_positions(mask), source = c.tensor("source");
  const Value updates =
      ops::slice(build::reshape(source, {source.count()}), 0, {0, positions.count()});
  return build::reshape(ops::put(x, {positions}, {0}, updates, ops::kReplace), shape);
}

Tensor nonzero(C c) {
  Values rows = ops::true_coordinates(c.x());
  if (rows.empty())
    return ops::broadcast_to(ops::scalar(c.graph, DType::I64, 0),
                             {ops::true_positions(c.x()).count(), 0});
  for (Value& row : rows) row = ops::unsqueeze(row, 0);
  // PyTorch keeps each coordinate together in memory.
  return Tensor(build::concat(rows, 0)).permute({1, 0});
}

Value nonzero_static(C c) {
  const Value found = nonzero(c).read();
  return build::pad(found, c["fill_value"].value(c.graph, DType::I64), {0, 0},
                    {c.size("size") - found.size(0), 0});
}

List nonzero_coordinates(C c) {
  const Value x = c.x();
  const Values coordinates = ops::true_coordinates(x.rank() == 0 ? ops::unsqueeze(x, 0) : x);
  return {coordinates.begin(), coordinates.end()};
}

Value repeat_interleave(C c) {
  if (!c.has("self")) return ops::repeated_positions(c.tensor("repeats"));
  const Value x = c.has("dim") ? c.x() : build::reshape(c.x(), {c.x().count()});
  const int axis = normalize_axis(c.integer("dim"), x.rank());
  if (c["repeats"].find<Tensor>() == nullptr) return ops::repeat_each(x, axis, c.size("repeats"));
  const Value positions =
      ops::repeated_positions(ops::broadcast_to(c.tensor("repeats"), {x.size(axis)}));
  return ops::take(x, positions, axis, Negative::Refused);
}

Value bincount(C c) {
  const Value x = build::convert(c.x(), DType::I64);
  if (x.rank() != 1 || !is_integer(c.self().dtype()))
    throw CompileError("needs a vector of integers");
  const Size bins = ops::size_from(ops::relu(ops::extreme(x, Op::Max, {{0}}) + 1), "bins");
  Value weights = c.has("weights") ? c.tensor("weights") : ops::like(x, 1);
  if (c.has("weights") && weights.dtype() != DType::F32)
    weights = build::convert(weights, DType::F64);
  return ops::histogram(x, weights, max(bins, c.size("minlength")));
}

Value index_select(C c) {
  const Value indices = c.tensor("index");
  const Value x = ops::at_least_vector(c.x());
  const Value result = ops::take(x, build::reshape(indices, {indices.count()}),
                                 normalize_axis(c.integer("dim"), x.rank()), Negative::Refused);
  return c.self().rank() == 0 ? build::reshape(result, {}) : result;
}

Value gather(C c) {
  const Value x = ops::at_least_vector(c.x()), indices = c.tensor("index");
  if (x.rank() != std::max(indices.rank(), 1)) {
    c.graph.require(eq(indices.count(), 0), "the indices of shape ", indices.shape(),
                    " must have the rank of the tensor of shape ", x.shape());
    return build::convert(indices, x.dtype());
  }
  return build::reshape(
      ops::take_along(x, ops::at_least_vector(indices), normalize_axis(c.integer("dim"), x.rank()),
                      Negative::Refused),
      indices.shape());
}

Value take_flat(C c, Value indices) {
  return ops::take(build::reshape(c.x(), {c.x().count()}), indices, 0, Negative::Wraps);
}

Value take_along_dim(C c) {
  const Value x = c.x(), indices = c.tensor("indices");
  if (!c.has("dim")) return take_flat(c, build::reshape(indices, {indices.count()}));
  if (x.rank() != indices.rank()) throw CompileError("the indices must have rank {}", x.rank());
  const int axis = c.axis("dim");
  const Shape others = ops::broadcast_shapes(c.graph, ops::without_axis(x.shape(), axis),
                                             ops::without_axis(indices.shape(), axis));
  const auto spread = [&](Value y) {
    return ops::broadcast_to(y, ops::with_axis(others, axis, y.size(axis)));
  };
  return ops::take_along(spread(x), spread(indices), axis, Negative::Wraps);
}

Value one_hot(C c) {
  Size classes = c.size("num_classes", -1);
  if (classes == -1) {
    const ops::Over all{build::identity_permutation(c.self().rank())};
    ops::require_elements(c.x(), all);
    classes = max(ops::size_from(ops::extreme(c.x(), Op::Max, all) + 1, "classes"), 1);
  }
  const Value indices = ops::checked_indices(c.x(), classes, c.self().rank(), Negative::Refused);
  return build::convert(
      ops::equal(ops::unsqueeze(indices, -1), ops::positions(c.graph, {classes}, 0)), DType::I64);
}

}  // namespace

Table indexing_operators() {
  return {
      {"__getitem__", [](C c) { return subscript(c).read(); }},
      {"__setitem__", set_item},
      {"embedding",
       [](C c) {
         return ops::take(c.tensor("weight"), c.tensor("indices"), 0, Negative::Refused);
       }},
      {"gather", gather},
      {"bincount", bincount},
      {"index", [](C c) { return by_tensors(c, c.self()).read(); }},
      {"index_put", index_put},
      {"index_select", index_select},
      {"masked_scatter", masked_scatter},
      {"masked_select", masked_select},
      {"nonzero", nonzero},
      {"nonzero_numpy", nonzero_coordinates},
      {"nonzero_static", nonzero_static},
      {"one_hot", one_hot},
      {"repeat_interleave", repeat_interleave},
      {"take", [](C c) { return take_flat(c, c.tensor("index")); }},
      {"take_along_dim", take_along_dim},
  };
}

}  // namespace supple::aten
