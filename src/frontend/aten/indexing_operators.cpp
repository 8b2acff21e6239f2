#include "frontend/aten/call.h"
#include "ops/indexing.h"

namespace supple::aten {
namespace {

using C = const Call&;
using List = Argument::List;
using ops::Negative;

/// A subscript, split into the view that its integers and slices make, and its index tensors.
struct Subscript {
  Tensor view;
  Values indices{};
  Axes axes{};

  void add_index(const Tensor& index, int axis) {
    if (index.dtype() == DType::Bool || index.dtype() == DType::U8)
      throw CompileError("indexing by a mask is not supported");
    indices.push_back(index.read());
    axes.push_back(normalize_axis(axis, view.rank()));
  }
  Tensor read() const {
    return indices.empty() ? view : Tensor(ops::index(view.read(), indices, axes));
  }
};

/// Each entry is None, "...", an integer, a tensor, or a slice as the list [start, stop, step].
Subscript subscript(C c) {
  const List& entries = c.list("index");
  const auto takes_axis = [](const Argument& entry) {
    return !entry.is_none() && entry.find<std::string>() == nullptr;
  };
  const auto skipped =
      static_cast<int>(c.self().rank() - std::ranges::count_if(entries, takes_axis));
  if (skipped < 0) throw CompileError("too many indices for a tensor of rank {}", c.self().rank());
  Subscript result{c.self()};
  Tensor& x = result.view;
  int axis = 0;
  for (const Argument& entry : entries) {
    if (entry.is_none()) {
      x = x.unsqueeze(axis++);
    } else if (!takes_axis(entry)) {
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
               index != nullptr && (index->rank() > 0 || index->dtype() == DType::Bool)) {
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
  const Subscript target = subscript(c);
  if (!target.indices.empty())
    throw CompileError("writing through an index tensor is not supported");
  Value value = c["value"].value(c.graph, target.view.dtype());
  while (value.rank() > target.view.rank())
    value = build::reshape(value, ops::without_axis(value.shape(), 0));
  target.view.write(value);
  return {};
}

Tensor index(C c) {
  Subscript result{c.self()};
  int axis = 0;
  for (const Argument& entry : c.list("indices")) {
    if (!entry.is_none()) result.add_index(entry.as<Tensor>(), axis);
    ++axis;
  }
  return result.read();
}

Value index_select(C c) {
  const Value indices = c.tensor("index");
  return ops::take(c.x(), build::reshape(indices, {indices.count()}), c.axis("dim"),
                   Negative::Refused);
}

Value one_hot(C c) {
  const Size classes = c.size("num_classes", -1);
  if (classes == -1) throw CompileError("counting the classes in the data is not supported");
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
      {"gather",
       [](C c) {
         return ops::take_along(c.x(), c.tensor("index"), c.axis("dim"), Negative::Refused);
       }},
      {"index", index},
      {"index_select", index_select},
      {"one_hot", one_hot},
  };
}

}  // namespace supple::aten
