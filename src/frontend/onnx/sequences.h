#pragma once

#include <optional>
#include <variant>

#include "graph/graph.h"

namespace supple::onnx {

/// A sequence whose length is known only at run time. Its tensors have one rank.
struct Ragged {
  Value elements;  // of all the tensors, in one vector
  Value shapes;    // i64 [length, rank]
  bool operator==(const Ragged&) const = default;
};

/// What a name stands for: an optional with no value, a tensor, or a sequence in one of two forms.
/// An optional that has a value is just that value.
using Object = std::variant<std::monostate, Value, Values, Ragged>;
using Objects = std::vector<Object>;

/// These throw CompileError if it is something else.
Value as_tensor(const Object& object);
/// The length of a ragged sequence is pinned.
Values as_list(const Object& object);

/// Nothing if a tensor has another type or rank.
std::optional<Ragged> as_ragged(Graph& graph, const Values& tensors, DType dtype, int rank);

/// The values in it, and an object of the same form from other values.
Values parts_of(const Object& object);
Object with_parts(const Object& form, Values::const_iterator& next);

}  // namespace supple::onnx
