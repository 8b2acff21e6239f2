#include "graph/index_map.h"

#include <cstring>
#include <map>

#include "graph/builder.h"

namespace supple {
namespace {

using namespace attribute;

/// Going group by group lets the axes that a reshape leaves alone keep their plain indices.
Index reshaped_index(const Index& index, const Shape& from, const Shape& to) {
  Index result;
  for (const auto& [from_begin, from_end, to_begin, to_end] : reshape_groups(from, to)) {
    const Size offset =
        linearize(part_of(index, from_begin, from_end), part_of(from, from_begin, from_end));
    for (const Size position : delinearize(offset, part_of(to, to_begin, to_end)))
      result.push_back(position);
  }
  return result;
}

Size within(Size position, Size extent) { return both(ge(position, 0), lt(position, extent)); }

/// The operand's index from the result's, where `axes` are not in the result.
OperandRead with_free_axes(const Shape& shape, const Axes& axes, std::span<const Size> kept,
                           IndexNames& names) {
  OperandRead read{.index = Index(shape.size())};
  for (const int axis : axes) read.free.push_back(read.index[axis] = names.fresh(shape[axis]));
  for (int axis = 0, next = 0; axis < std::ssize(shape); ++axis) {
    if (std::ranges::count(axes, axis) == 0) read.index[axis] = kept[next++];
  }
  return read;
}

template <class T>
T element(const Node& constant, int64_t offset) {
  T value;
  std::memcpy(&value, constant.data->bytes().data() + (offset * sizeof(T)), sizeof(T));
  return value;
}

class SymbolicEvaluator {
 public:
  std::optional<Size> at(Value value, const Index& index) {
    const DType dtype = value.dtype();
    // Narrower integers could wrap, which sizes do not.
    if (dtype != DType::I64 && dtype != DType::I32 && dtype != DType::Bool) return std::nullopt;
    constexpr int kMaxDepth = 500;
    std::vector<std::pair<Index, std::optional<Size>>>& seen = done_[value->id];
    for (const auto& [earlier, result] : seen) {
      if (earlier == index) return result;
    }
    if (depth_ == kMaxDepth) return std::nullopt;
    ++depth_;
    const std::optional<Size> result = compute(value, index);
    --depth_;
    seen.emplace_back(index, result);
    return result;
  }

 private:
  std::optional<Size> compute(Value value, const Index& index) {
    if (value.is(Op::Iota)) return iota_element(*value, index);
    if (value.is(Op::Constant)) return stored(value, linearize(index, value.shape()));
    if (value.is(Op::Gather)) return gathered(value, index);
    if (value.is(Op::Reduce)) return reduced(value, index);
    if (has(value->op, kRemap)) return remapped(value, index);
    if (!has(value->op, kElementwise)) return std::nullopt;
    Sizes operands;
    for (const Value operand : value->operands) {
      const std::optional<Size> size = at(operand, index);
      if (!size) return std::nullopt;
      operands.push_back(*size);
    }
    return combine(value->op, value.dtype() == DType::Bool, operands);
  }

  static std::optional<Size> stored(Value constant, Size offset) {
    if (!offset.is_constant() || offset.value() < 0 || offset.value() >= constant.count().value())
      return std::nullopt;
    if (constant.dtype() == DType::I64) return element<int64_t>(*constant, offset.value());
    if (constant.dtype() == DType::I32) return element<int32_t>(*constant, offset.value());
    return element<uint8_t>(*constant, offset.value()) != 0;
  }

  std::optional<Size> remapped(Value value, const Index& index) {
    std::optional<Size> result;
    for (size_t i = value->operands.size(); i-- > 0;) {
      const OperandRead read = operand_read(*value, i, index, names_);
      if (read.guard == 0) continue;
      const std::optional<Size> part = at(value.operand(i), read.index);
      if (!part) return std::nullopt;
      result = result ? select(read.guard, *part, *result) : *part;
    }
    return result;
  }

  std::optional<Size> gathered(Value value, const Index& index) {
    Index source = operand_read(*value, 0, index, names_).index;
    const Axes axes = value->axes(kAxes);
    for (size_t i = 0; i < axes.size(); ++i) {
      const auto position =
          at(value.operand(i + 1), operand_read(*value, i + 1, index, names_).index);
      if (!position) return std::nullopt;
      source[axes[i]] = clamp(*position, 0, value.operand(0).size(axes[i]) - 1);
    }
    return at(value.operand(0), source);
  }

  std::optional<Size> reduced(Value value, const Index& index) {
    const Value x = value.operand(0);
    if (x.rank() != 1 || !index.empty() || x.size(0).bounds().high > kMaxRank ||
        !x.size(0).is_constant()) {
      return std::nullopt;
    }
    std::optional<Size> total =
        x.size(0) == 0 && value->combiner() == Op::Mul ? std::optional<Size>(1) : std::nullopt;
    for (int64_t i = 0; i < x.size(0).value(); ++i) {
      const std::optional<Size> next = at(x, {i});
      if (!next) return std::nullopt;
      total = total ? combine(value->combiner(), x.dtype() == DType::Bool, {*total, *next}) : next;
    }
    return total;
  }

  static Size truncating_div(Size a, Size b) {
    const auto magnitude = [](Size x) { return max(x, -x); };
    const Size quotient = select(eq(b, 0), 0, floor_div(magnitude(a), max(magnitude(b), 1)));
    return select(eq(ge(a, 0), ge(b, 0)), quotient, -quotient);
  }

  static std::optional<Size> combine(Op op, bool is_bool, const Sizes& x) {
    switch (op) {
      case Op::Convert: return is_bool ? ne(x[0], 0) : x[0];
      case Op::Neg: return -x[0];
      case Op::Abs: return max(x[0], -x[0]);
      case Op::Add: return x[0] + x[1];
      case Op::Sub: return x[0] - x[1];
      case Op::Mul: return x[0] * x[1];
      case Op::Div: return truncating_div(x[0], x[1]);
      case Op::Rem: return select(eq(x[1], 0), 0, x[0] - truncating_div(x[0], x[1]) * x[1]);
      case Op::Min: return min(x[0], x[1]);
      case Op::Max: return max(x[0], x[1]);
      case Op::Equal: return eq(x[0], x[1]);
      case Op::Less: return lt(x[0], x[1]);
      case Op::LessEqual: return le(x[0], x[1]);
      case Op::Select: return select(x[0], x[1], x[2]);
      case Op::Not: return is_bool ? negate(x[0]) : -x[0] - 1;
      case Op::And: return is_bool ? std::optional(both(x[0], x[1])) : std::nullopt;
      case Op::Or: return is_bool ? std::optional(either(x[0], x[1])) : std::nullopt;
      case Op::Xor: return is_bool ? std::optional(ne(x[0], x[1])) : std::nullopt;
      default: return std::nullopt;
    }
  }

  std::map<int, std::vector<std::pair<Index, std::optional<Size>>>> done_;
  IndexNames names_{"unknown."};
  int depth_ = 0;
};

}  // namespace

Index IndexNames::over(const Shape& shape) {
  Index index;
  for (const Size size : shape) index.push_back(size == 1 ? Size(0) : fresh(size));
  return index;
}

OperandRead operand_read(const Node& node, size_t operand, const Index& index, IndexNames& names) {
  const Shape& shape = node.operands[operand].shape();
  const std::vector<Sizes>& attributes = node.attributes;
  OperandRead read{.index = index};
  switch (node.op) {
    case Op::Reshape: return {reshaped_index(index, node.shape, shape)};
    case Op::Transpose: return {build::permuted(index, build::inverse(node.axes(kPermutation)))};
    case Op::Broadcast:
      for (size_t i = 0; i < shape.size(); ++i) {
        if (!node.graph->proves(eq(shape[i], node.shape[i])))
          read.index[i] = index[i] * ne(shape[i], 1);
      }
      return read;
    case Op::Slice:
      for (size_t i = 0; i < shape.size(); ++i)
        read.index[i] = attributes[kStarts][i] + index[i] * attributes[kSteps][i];
      return read;
    case Op::Pad:
      if (operand == 1) return {};
      for (size_t i = 0; i < shape.size(); ++i) {
        if (attributes[kBefore][i] == 0 && attributes[kAfter][i] == 0) continue;
        read.index[i] = index[i] - attributes[kBefore][i];
        read.guard = both(read.guard, within(read.index[i], shape[i]));
      }
      return read;
    case Op::Concat: {
      const int64_t axis = node.integer(kAxis);
      for (size_t i = 0; i < operand; ++i)
        read.index[axis] = read.index[axis] - node.operands[i].size(axis);
      read.guard = within(read.index[axis], shape[axis]);
      return read;
    }
    case Op::Gather: {
      const int rank = node.operands[1].rank();
      if (operand > 0) return {Index(index.begin(), index.begin() + rank)};
      return with_free_axes(shape, node.axes(kAxes), std::span(index).subspan(rank), names);
    }
    case Op::Reduce: return with_free_axes(shape, node.axes(kAxes), index, names);
    case Op::Window:
      for (size_t i = 0; i < shape.size(); ++i) {
        read.index[i] = index[i] * attributes[kStrides][i];
        if (attributes[kWindow][i] == 1) continue;
        read.free.push_back(names.fresh(attributes[kWindow][i]));
        read.index[i] = read.index[i] + read.free.back() * attributes[kDilations][i];
      }
      return read;
    default: return read;
  }
}

std::vector<AxisGroup> reshape_groups(const Shape& from, const Shape& to) {
  std::vector<AxisGroup> groups;
  size_t from_begin = 0, to_begin = 0;
  Size from_count = 1;
  for (size_t i = 0; i < from.size(); ++i) {
    from_count = from_count * from[i];
    Size to_count = 1;
    for (size_t j = to_begin; j < to.size(); ++j) {
      to_count = to_count * to[j];
      if (to_count != from_count) continue;
      groups.push_back(
          {std::exchange(from_begin, i + 1), i + 1, std::exchange(to_begin, j + 1), j + 1});
      from_count = 1;
      break;
    }
  }
  // No product shows that n splits into 2 and n // 2, but the axes after them still pair up.
  size_t from_end = from.size(), to_end = to.size();
  while (from_end > from_begin + 1 && to_end > to_begin + 1 &&
         from[from_end - 1] == to[to_end - 1]) {
    --from_end;
    --to_end;
  }
  groups.push_back({from_begin, from_end, to_begin, to_end});
  for (; from_end < from.size(); ++from_end, ++to_end)
    groups.push_back({from_end, from_end + 1, to_end, to_end + 1});
  return groups;
}

Size linearize(const Index& index, const Shape& shape) {
  Size offset = 0;
  for (size_t i = 0; i < shape.size(); ++i) {
    if (shape[i] != 1) offset = offset * shape[i] + index[i];
  }
  return offset;
}

Index delinearize(Size offset, const Shape& shape) {
  Index index(shape.size());
  const auto outermost =
      std::ranges::find_if(shape, [](Size size) { return size != 1; }) - shape.begin();
  for (auto i = std::ssize(shape) - 1; i >= outermost; --i) {
    if (shape[i] == 1 || shape[i] == 0) continue;
    index[i] = i == outermost ? offset : mod(offset, shape[i]);
    if (i > outermost) offset = floor_div(offset, shape[i]);
  }
  return index;
}

Size iota_element(const Node& iota, const Index& index) {
  SizeMap<Size> positions;
  for (int axis = 0; axis < std::ssize(index); ++axis)
    positions[build::axis_variable(axis)] = index[axis];
  return substitute(iota.attributes[kExpression][0], positions);
}

std::optional<Size> symbolic_element(Value value, const Index& index) {
  try {
    return SymbolicEvaluator().at(value, index);
  } catch (const CompileError&) {
    return std::nullopt;  // The tensor's arithmetic wraps around, which a size cannot.
  }
}

std::optional<Sizes> symbolic_elements(Value value) {
  constexpr int64_t kMaxElements = 4096;
  if (!value.count().is_constant() || value.count().value() > kMaxElements) return std::nullopt;
  Sizes elements;
  for (int64_t offset = 0; offset < value.count().value(); ++offset) {
    const std::optional<Size> size = symbolic_element(value, delinearize(offset, value.shape()));
    if (!size) return std::nullopt;
    elements.push_back(value.graph().simplify(*size));
  }
  return elements;
}

bool is_ascending(Value positions) {
  return (positions.is(Op::Reshape) ? positions.operand(0) : positions).is(Op::Compact);
}

std::optional<double> splat_value(Value value) {
  while (has(value->op, kView)) value = value.operand(0);
  if (!value.is(Op::Constant) || value.count() != 1) return std::nullopt;
  if (value.dtype() == DType::F32) return element<float>(*value, 0);
  if (value.dtype() == DType::F64) return element<double>(*value, 0);
  return std::nullopt;
}

}  // namespace supple
