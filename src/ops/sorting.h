#pragma once

#include "graph/graph.h"

/// Sorts are stable. NaN is greater than every number, and the two zeros are equal.
namespace supple::ops {

enum class Order : uint8_t { Ascending, Descending };

struct Sorted {
  Value values, positions;
};

/// The first `count` elements along `axis`, once it is in order.
Sorted top(Value x, int axis, Order order, Size count);
inline Sorted sort(Value x, int axis, Order order = Order::Ascending) {
  return top(x, axis, order, x.size(axis));
}

/// Unsigned integers that are ordered as the elements are.
Value sort_keys(Value x);

/// The distinct slices of a tensor along its first axis. Each NaN is distinct.
struct Distinct {
  Value values;
  Value first;    // where each first occurs
  Value inverse;  // which of them each slice is
  Value counts;
};
/// In ascending order. The slices' size must be a constant.
Distinct unique(Value x);
/// Merges only equal neighbours.
Distinct unique_consecutive(Value x);

/// The positions of the boxes [n, (x1, y1, x2, y2)] that no kept box with a higher score overlaps
/// by more than `threshold` of their union, best first. Boxes of different `groups`, if there are
/// any, do not overlap. With `by_group` the result is in the order of the groups first, and a box
/// is compared with only its own group's.
Value non_maximum_suppression(Value boxes, Value scores, Value threshold, Value groups = {},
                              bool by_group = false);

}  // namespace supple::ops
