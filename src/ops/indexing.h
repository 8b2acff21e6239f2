#pragma once

#include "ops/elementwise.h"

namespace supple::ops {

enum class Negative : uint8_t { Refused, Wraps };

/// Indices as i64 in [0, extent). A call with one out of range fails, naming its value.
Value checked_indices(Value indices, Size extent, int axis, Negative negative);

/// The same for one tensor of indices on each of `axes`, broadcast to one shape.
Values checked_together(Value x, Values indices, const Axes& axes, Negative negative);
/// The same for `indices` on `axis`, with each element's own position on its other axes.
Values coordinates_along(Value x, Value indices, int axis, Negative negative);
/// A gather puts the indices' axes first. NumPy leaves them in place if `axes` are adjacent.
Axes order_after_indexing(int rank, int index_rank, const Axes& axes);

/// NumPy's `take`: the indices' axes replace `axis`.
Value take(Value x, Value indices, int axis, Negative negative);
/// `torch.gather`: the result has the indices' shape.
Value take_along(Value x, Value indices, int axis, Negative negative);
/// NumPy's indexing by integer arrays, one for each of `axes`, which are in order.
Value index(Value x, const Values& indices, const Axes& axes);

enum class Border : uint8_t { Reflect, Replicate, Wrap };
/// Takes PyTorch's and ONNX's names.
Border border_named(std::string_view mode);
/// Pads `axis` with elements of `x` itself.
Value pad_from_self(Value x, int axis, Size before, Size after, Border border);

}  // namespace supple::ops
