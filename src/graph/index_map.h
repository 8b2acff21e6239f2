#pragma once

#include <functional>

#include "graph/graph.h"

namespace supple {

/// The position of one element: a size expression for each axis.
using Index = Sizes;

/// Makes a loop index with the given extent and a name of its own.
class IndexNames {
 public:
  explicit IndexNames(std::string prefix = "i") : prefix_(std::move(prefix)) {}
  Size fresh(Size extent) { return Size::index(prefix_ + std::to_string(count_++), extent); }
  /// A loop index for each axis, or 0 where the size is 1.
  Index over(const Shape& shape);

 private:
  std::string prefix_;
  int count_ = 0;
};

/// Which elements of an operand go into one element of a node.
struct OperandRead {
  Index index{};
  /// The operand is read only where this holds.
  Size guard = 1;
  /// New indices in `index`: those that a reduction runs over, or a gather's looked-up positions.
  Sizes free{};
};

/// The meaning of every remap and reduction, in one place. Not for contractions or sequences.
OperandRead operand_read(const Node& node, size_t operand, const Index& index, IndexNames& names);

/// Runs of axes, before and after a reshape, that hold the same elements.
struct AxisGroup {
  size_t from_begin, from_end, to_begin, to_end;
};
std::vector<AxisGroup> reshape_groups(const Shape& from, const Shape& to);

/// Row-major offset, and its inverse.
Size linearize(const Index& index, const Shape& shape);
Index delinearize(Size offset, const Shape& shape);

/// The element of an Iota.
Size iota_element(const Node& iota, const Index& index);

/// An element of an integer or bool tensor as a size, if it follows from sizes and small
/// constants alone. This is how shape computations leave the graph.
std::optional<Size> symbolic_element(Value value, const Index& index);
/// All the elements, for a small tensor of fixed shape.
std::optional<Sizes> symbolic_elements(Value value);

/// Whether these positions are known to rise strictly, in row-major order.
bool is_ascending(Value positions);

/// The value that every element has, if it is a float constant.
std::optional<double> splat_value(Value value);

}  // namespace supple
