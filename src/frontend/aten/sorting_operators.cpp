#include "frontend/aten/call.h"
#include "ops/shape.h"
#include "ops/sorting.h"

namespace supple::aten {
namespace {

using C = const Call&;
using List = Argument::List;
using ops::Order;

/// A scalar is sorted as a vector of one.
List sorted(C c, bool descending, std::optional<Size> count = {}) {
  const Value x = c.self().rank() == 0 ? ops::unsqueeze(c.x(), 0) : c.x();
  const int axis = normalize_axis(c.integer("dim", -1), x.rank());
  const auto [values, positions] = ops::top(
      x, axis, descending ? Order::Descending : Order::Ascending, count.value_or(x.size(axis)));
  if (c.self().rank() == 0) return {build::reshape(values, {}), build::reshape(positions, {})};
  if (count) return {values, positions};
  return {Tensor(values, c.self().memory_order()), Tensor(positions, c.self().memory_order())};
}

auto distinct(ops::Distinct (*find)(Value), size_t results) {
  return [=](C c) {
    Value x = c.has("dim") ? ops::move_axis(c.x(), c.axis("dim"), 0)
                           : build::reshape(c.x(), {c.x().count()});
    // Sorting compares slices one element at a time.
    for (int axis = 1; axis < x.rank() && find == ops::unique; ++axis)
      x = ops::slice(x, axis, {0, Call::pin(c.graph, x.size(axis))});
    const ops::Distinct found = find(x);
    const Value none = ops::size_vector(c.graph, {});
    List all = {c.has("dim") ? ops::move_axis(found.values, 0, c.axis("dim")) : found.values,
                c.has("dim")               ? found.inverse
                : c.flag("return_inverse") ? build::reshape(found.inverse, c.self().shape())
                                           : none,
                c.has("dim") || c.flag("return_counts") ? found.counts : none};
    all.resize(results);
    return all;
  };
}

Value non_maximum_suppression(C c) {
  return ops::non_maximum_suppression(c.tensor("dets"), c.tensor("scores"),
                                      c["iou_threshold"].value(c.graph, DType::F64),
                                      c.tensor("groups"));
}

}  // namespace

Table sorting_operators() {
  return {
      {"_unique", distinct(ops::unique, 2)},
      {"_unique2", distinct(ops::unique, 3)},
      {"argsort", [](C c) { return sorted(c, c.flag("descending"))[1]; }},
      {"nms", non_maximum_suppression},
      {"sort", [](C c) { return sorted(c, c.flag("descending")); }},
      {"topk", [](C c) { return sorted(c, c.flag("largest"), c.size("k")); }},
      {"unique_consecutive", distinct(ops::unique_consecutive, 3)},
      {"unique_dim", distinct(ops::unique, 3)},
  };
}

}  // namespace supple::aten
