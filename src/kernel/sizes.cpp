#include "kernel/sizes.h"

#include <ranges>

#include "size/polynomial.h"

namespace supple::kernel {
namespace {

class SizeEmitter {
 public:
  SizeEmitter(Builder& builder, const std::function<Reg(Size)>& leaf) : b_(builder), leaf_(leaf) {}

  Reg value(Size size) {
    if (size.is_constant()) return b_.integer(size.value());
    if (!size.has_index() || size.kind() == Size::Kind::Index) return leaf_(size);
    if (const auto found = done_.find(size); found != done_.end()) return found->second;
    const Reg result = size.kind() == Size::Kind::Apply ? operation(size) : polynomial(size);
    return done_[size] = result;
  }

  Reg condition(Size size) {
    if (size.has_index() && size.kind() == Size::Kind::Apply) {
      const std::span<const Size> x = size.operands();
      switch (size.op()) {
        case SizeOp::IsZero: return value(x[0]) == 0;
        case SizeOp::IsNonZero: return ~(value(x[0]) == 0);
        case SizeOp::IsNonNegative: return value(x[0]) >= 0;
        case SizeOp::And:
        case SizeOp::Or: {
          const Reg first = condition(x[0]);
          return b_.instruction(size.is(SizeOp::And) ? Op::And : Op::Or, first, condition(x[1]));
        }
        default: break;
      }
    }
    return ~(value(size) == 0);
  }

 private:
  /// Outer indices come first, so that their part of the sum can leave the inner loops.
  Reg polynomial(Size size) {
    Sizes atoms = atoms_of(size);
    std::erase_if(atoms, [](Size atom) { return !atom.has_index(); });
    std::ranges::stable_sort(atoms, {}, innermost_index);
    std::vector<Factored> parts;
    for (const Size atom : std::views::reverse(atoms)) {
      const auto [factor, rest] = factor_out(size, atom);
      parts.push_back({factor, atom});
      size = rest;
    }
    Reg sum = value(size);
    for (const Factored& part : std::views::reverse(parts)) {
      if (part.factor == 0) continue;
      const Reg factor = value(part.factor);
      sum = sum + value(part.rest) * factor;
    }
    return sum;
  }

  /// Indices are numbered from the outside in.
  static std::pair<size_t, std::string> innermost_index(Size atom) {
    std::pair<size_t, std::string> last;
    for (const Size variable : atom.variables()) {
      if (variable.has_index())
        last = std::max(last, std::pair(variable.name().size(), variable.name()));
    }
    return last;
  }

  Reg operation(Size size) {
    const std::span<const Size> x = size.operands();
    switch (size.op()) {
      case SizeOp::FloorDiv: return quotient(x[0], x[1]);
      case SizeOp::Mod: {
        const Reg whole = quotient(x[0], x[1]), taken = whole * value(x[1]);
        return value(x[0]) - taken;
      }
      case SizeOp::Min:
      case SizeOp::Max: {
        const Reg first = value(x[0]);
        return b_.instruction(size.is(SizeOp::Min) ? Op::Min : Op::Max, first, value(x[1]));
      }
      case SizeOp::Select: {
        const Reg test = condition(x[0]), chosen = value(x[1]);
        return select(test, chosen, value(x[2]));
      }
      default:
        if (size.op() >= SizeOp::ToReal)
          throw InternalError("{} is too complex for a kernel", to_string(size));
        return b_.convert(condition(size), DType::I64);
    }
  }

  Reg quotient(Size dividend, Size divisor) {
    const Reg a = value(dividend);
    Reg d = value(divisor);
    // Code for an empty tensor may divide by its size, and must not trap.
    if (divisor.bounds().low <= 0 && divisor.bounds().high >= 0)
      d = select(d == 0, constant(d, 1), d);
    const bool natural = dividend.bounds().low >= 0 && divisor.bounds().low >= 0;
    const bool is_power_of_two = divisor.is_constant() && divisor.value() > 0 &&
                                 std::has_single_bit<uint64_t>(divisor.value());
    if (is_power_of_two) return b_.shift_right(a, std::countr_zero<uint64_t>(divisor.value()));
    if (a.lanes > 1 && natural && is_position(dividend)) {
      // No processor divides integer vectors. Doubles do it exactly, below 2^53.
      return b_.convert(b_.convert(a, DType::F64) / b_.convert(d, DType::F64), DType::I64);
    }
    if (natural)
      return b_.reinterpret(b_.reinterpret(a, DType::U64) / b_.reinterpret(d, DType::U64),
                            DType::I64);
    const Reg rest = a % d;
    return a / d - b_.convert(~(rest == 0) & b_.instruction(Op::Xor, rest < 0, d < 0), DType::I64);
  }

  /// Whether it counts elements, and so is far below 2^53, rather than being a user's number.
  static bool is_position(Size size) {
    constexpr int64_t kLargest = int64_t{1} << 24;
    return std::ranges::all_of(terms_of(size),
                               [](const Monomial& term) { return term.coefficient < kLargest; });
  }

  Builder& b_;
  const std::function<Reg(Size)>& leaf_;
  SizeMap<Reg> done_;
};

}  // namespace

Reg emit_size(Builder& builder, Size size, const std::function<Reg(Size)>& leaf) {
  return SizeEmitter(builder, leaf).value(size);
}

Reg emit_condition(Builder& builder, Size condition, const std::function<Reg(Size)>& leaf) {
  return SizeEmitter(builder, leaf).condition(condition);
}

}  // namespace supple::kernel
