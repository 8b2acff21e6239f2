#include "schedule/lowering.h"

#include <map>
#include "size/polynomial.h"

namespace supple {
namespace {

using Kind = Term::Kind;

void add_once(Values& values, Value value) {
  if (std::ranges::count(values, value) == 0) values.push_back(value);
}

class Lowering {
 public:
  Lowering(Kernel& kernel, const NodeMap<bool>& stored) : kernel_(kernel), stored_(stored) {}

  const Term* element(Value value, const Index& index) {
    for (const auto& [earlier, term] : done_[value->id]) {
      if (earlier == index) return term;
    }
    const Term* term = stored_[value] ? load(value, index) : compute(value, index);
    done_[value->id].emplace_back(index, term);
    return term;
  }

  const Term* compute(Value value, const Index& index) {
    if (!has(value->op, kView)) add_once(kernel_.fused, value);
    const DType dtype = value.dtype();
    if (value == kernel_.anchor)
      return add({.kind = Kind::Accumulator, .dtype = dtype, .loops = kernel_.loops});
    if (value.is(Op::Iota))
      return add({.kind = Kind::Position, .dtype = dtype, .size = iota_element(*value, index)});
    if (value.is(Op::Gather)) return gather(value, index);
    if (has(value->op, kRemap)) return remap(value, index);
    if (has(value->op, kReduction)) {
      const OperandRead read = operand_read(*value, 0, index, kernel_.names);
      const Term* body = element(value.operand(0), read.index);
      if (read.free.empty()) return body;
      return add({.kind = Kind::Reduce,
                  .dtype = dtype,
                  .op = value->combiner(),
                  .loops = read.free,
                  .operands = {body}});
    }
    Term term{.kind = Kind::Apply, .dtype = dtype, .op = value->op};
    for (const Value operand : value->operands) term.operands.push_back(element(operand, index));
    return add(std::move(term));
  }

 private:
  const Term* add(Term term) { return kernel_.terms.add(std::move(term)); }

  const Term* load(Value value, const Index& index) {
    if (value.is(Op::Constant) && value.count() == 1)
      return add({.kind = Kind::Literal, .dtype = value.dtype(), .node = value});
    add_once(kernel_.reads, value);
    return add({.kind = Kind::Load,
                .dtype = value.dtype(),
                .node = value,
                .size = linearize(index, value.shape())});
  }

  /// The last operand fills whatever the others leave.
  const Term* remap(Value value, const Index& index) {
    const Term* result = nullptr;
    for (size_t i = value->operands.size(); i-- > 0;) {
      const OperandRead read = operand_read(*value, i, index, kernel_.names);
      if (read.guard == 0 && (result != nullptr || i > 0)) continue;
      const Term* part = element(value.operand(i), read.index);
      result = result == nullptr || read.guard == 1 ? part
                                                    : add({.kind = Kind::Guard,
                                                           .dtype = value.dtype(),
                                                           .size = read.guard,
                                                           .operands = {part, result}});
    }
    return result;
  }

  const Term* gather(Value value, const Index& index) {
    OperandRead read = operand_read(*value, 0, index, kernel_.names);
    const Axes axes = value->axes(attribute::kAxes);
    for (size_t i = 0; i < axes.size(); ++i) {
      const Term* position =
          element(value.operand(i + 1), operand_read(*value, i + 1, index, kernel_.names).index);
      if (position->kind == Kind::Position) {
        read.index[axes[i]] = clamp(position->size, 0, read.free[i].extent() - 1);
      } else {
        kernel_.terms.define(read.free[i], position);
      }
    }
    return element(value.operand(0), read.index);
  }

  Kernel& kernel_;
  const NodeMap<bool>& stored_;
  std::map<int, std::vector<std::pair<Index, const Term*>>> done_;
};

/// Replaces two adjacent loops by one, if every size in the kernel sees them only as one offset.
bool merge(Kernel& kernel, Sizes& loops, size_t outer) {
  const Size a = loops[outer], b = loops[outer + 1];
  const Size merged = kernel.names.fresh(a.extent() * b.extent());
  const SizeMap<Size> forward = {{a, 0}, {b, merged}}, back = {{merged, a * b.extent() + b}};
  const auto survives = [&](Size size) {
    return (!size.mentions(a) && !size.mentions(b)) ||
           substitute(substitute(size, forward), back) == size;
  };
  if (!survives(kernel.offset) || !std::ranges::all_of(kernel.terms.all(), survives, &Term::size))
    return false;
  loops[outer] = merged;
  loops.erase(loops.begin() + static_cast<ptrdiff_t>(outer) + 1);
  kernel.offset = substitute(kernel.offset, forward);
  kernel.terms.substitute(forward);
  return true;
}

/// The divisor of `loop // d` or `loop % d` in `size`, if it also divides the loop's extent.
std::optional<Size> period_in(Size size, Size loop) {
  if (!size.mentions(loop) || size == loop) return std::nullopt;
  if ((size.is(SizeOp::FloorDiv) || size.is(SizeOp::Mod)) && size.operands()[0] == loop) {
    const Size period = size.operands()[1];
    if (!period.has_index() && mod(loop.extent(), period) == 0) return period;
  }
  const Sizes parts = size.kind() == Size::Kind::Polynomial
                          ? atoms_of(size)
                          : Sizes(size.operands().begin(), size.operands().end());
  for (const Size part : parts) {
    if (const std::optional<Size> period = period_in(part, loop)) return period;
  }
  return std::nullopt;
}

/// An innermost loop over axes that a reshape has merged would have to gather its operands.
void split_innermost(Kernel& kernel) {
  const Size loop = kernel.loops.back();
  for (const Term& term : kernel.terms.all()) {
    const std::optional<Size> period = period_in(term.size, loop);
    if (!period) continue;
    const Size outer = kernel.loops.back() = kernel.names.fresh(floor_div(loop.extent(), *period));
    const SizeMap<Size> split = {
        {loop, outer * *period + kernel.loops.emplace_back(kernel.names.fresh(*period))}};
    kernel.offset = substitute(kernel.offset, split);
    kernel.terms.substitute(split);
    return;
  }
}

void merge_loops(Kernel& kernel, Sizes& loops) {
  for (size_t inner = loops.size(); inner-- > 1;) merge(kernel, loops, inner - 1);
}

}  // namespace

void lower(Kernel& kernel, const NodeMap<bool>& stored, bool copies) {
  Lowering lowering(kernel, stored);
  kernel.term = copies ? lowering.element(kernel.result, kernel.index)
                       : lowering.compute(kernel.result, kernel.index);
  for (FusedOperand& operand : kernel.operands)
    operand.term = lowering.element(operand.value, operand.index);
  if (!kernel.anchor && !kernel.loops.empty()) {
    split_innermost(kernel);
    merge_loops(kernel, kernel.loops);
  }
  for (Term& term : kernel.terms.all()) {
    if (term.kind == Kind::Reduce) merge_loops(kernel, term.loops);
  }
  std::ranges::sort(kernel.fused, {}, [](Value value) { return value->id; });
}

}  // namespace supple
