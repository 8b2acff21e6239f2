#include "size/bounds.h"

#include "size/polynomial.h"

namespace supple {
namespace {

constexpr Interval kAnything;

bool is_infinite(int64_t bound) { return bound == INT64_MIN || bound == INT64_MAX; }

int64_t saturating_multiply(int64_t a, int64_t b) {
  if (a == 0 || b == 0) return 0;
  const int64_t infinity = (a < 0) == (b < 0) ? INT64_MAX : INT64_MIN;
  return is_infinite(a) || is_infinite(b) ? infinity : apply(SizeOp::Mul, a, b).value_or(infinity);
}

Interval add(Interval a, Interval b) {
  const auto sum = [](int64_t x, int64_t y, int64_t infinity) {
    return x == infinity || y == infinity ? infinity : apply(SizeOp::Add, x, y).value_or(infinity);
  };
  return {sum(a.low, b.low, INT64_MIN), sum(a.high, b.high, INT64_MAX)};
}

Interval multiply(Interval a, Interval b) {
  const auto [low, high] =
      std::minmax({saturating_multiply(a.low, b.low), saturating_multiply(a.low, b.high),
                   saturating_multiply(a.high, b.low), saturating_multiply(a.high, b.high)});
  return {low, high};
}

Interval quotient(Interval a, Interval b) {
  if (b.low < 0 || b.high == 0) return kAnything;
  const int64_t least = std::max<int64_t>(b.low, 1);
  const auto divided = [](int64_t x, int64_t y) {
    return is_infinite(x) ? x : apply(SizeOp::FloorDiv, x, y).value_or(0);
  };
  return {divided(a.low, a.low < 0 ? least : b.high), divided(a.high, a.high < 0 ? b.high : least)};
}

Interval operation_bounds(SizeOp op, std::span<const Size> operands) {
  const Interval a = operands[0].bounds(), b = operands.back().bounds();
  switch (op) {
    case SizeOp::FloorDiv: return quotient(a, b);
    case SizeOp::Mod:
      if (b.low < 0 || b.high == 0) return kAnything;
      return {0,
              std::min(is_infinite(b.high) ? b.high : b.high - 1, a.low >= 0 ? a.high : INT64_MAX)};
    case SizeOp::Min: return {std::min(a.low, b.low), std::min(a.high, b.high)};
    case SizeOp::Max: return {std::max(a.low, b.low), std::max(a.high, b.high)};
    case SizeOp::Select: {
      const Interval chosen = operands[1].bounds();
      return {std::min(chosen.low, b.low), std::max(chosen.high, b.high)};
    }
    case SizeOp::IsZero:
    case SizeOp::IsNonZero:
    case SizeOp::IsNonNegative:
    case SizeOp::And:
    case SizeOp::Or:
    case SizeOp::RealLessEqual: return {0, 1};
    default: return kAnything;
  }
}

/// Builds sums and products without the rules, which themselves call the prover.
Size multiply_add(Size a, Size b, Size c) {
  return sum_of(concatenate(multiply(terms_of(a), terms_of(b)), terms_of(c)));
}

/// Eliminates one atom at a time, by putting a symbolic bound in its place.
class Prover {
 public:
  bool non_negative(Size size) {
    const Interval bounds = size.bounds();
    if (bounds.low >= 0) return true;
    if (bounds.high < 0 || --budget_ < 0) return false;
    Sizes atoms = atoms_of(size);
    // Extents are made of symbols, so what depends on an index must go first.
    std::ranges::stable_partition(atoms, &Size::has_index);
    const bool has_index = size.has_index();
    return std::ranges::any_of(
        atoms, [&](Size atom) { return atom.has_index() == has_index && eliminate(size, atom); });
  }

 private:
  bool eliminate(Size size, Size atom) {
    const Factored split = factor_out(size, atom);
    const Size factor = split.factor, rest = split.rest;
    const bool rising = factor.bounds().low >= 0, falling = factor.bounds().high <= 0;
    const auto holds_at = [&](Size bound) {
      return non_negative(multiply_add(factor, bound, rest));
    };
    const std::span<const Size> x = atom.operands();
    if (atom.is(SizeOp::Select)) return holds_at(x[1]) && holds_at(x[2]);
    if (atom.is(SizeOp::Min) || atom.is(SizeOp::Max)) {
      const bool either_suffices = atom.is(SizeOp::Min) ? falling : rising;
      return either_suffices ? holds_at(x[0]) || holds_at(x[1]) : holds_at(x[0]) && holds_at(x[1]);
    }
    if (atom.is(SizeOp::FloorDiv) && x[1].bounds().low >= 0) {
      if (factor == 1) return non_negative(multiply_add(rest, x[1], x[0]));
      if (factor == -1)
        return non_negative(multiply_add(rest, x[1], multiply_add(x[0], -1, below(x[1]))));
      // factor * (x / d) >= factor * x / d when the factor is negative.
      if (falling && non_negative(multiply_add(rest, x[1], multiply_add(factor, x[0], 0))))
        return true;
    }
    if (falling && atom.kind() == Size::Kind::Index) return holds_at(below(x[0]));
    if (falling && atom.is(SizeOp::Mod) && x[1].bounds().low >= 0) return holds_at(below(x[1]));
    // Intervals treat each product alone; this lets n * m - m be non-negative when n >= 1.
    const int64_t low = atom.bounds().low;
    return rising && low != INT64_MIN && (atom.has_index() || !factor.is_constant()) &&
           holds_at(low);
  }

  static Size below(Size size) { return multiply_add(1, size, -1); }

  int budget_ = 64;
};

}  // namespace

Interval bounds_of(const SizeNode& node) {
  if (node.kind == Size::Kind::Index) {
    const int64_t extent = node.operands[0].bounds().high;
    return {0, is_infinite(extent) ? extent : std::max<int64_t>(extent - 1, 0)};
  }
  if (node.kind == Size::Kind::Apply) return operation_bounds(node.op, node.operands);
  Interval total{0, 0};
  for (const Monomial& term : node.terms) {
    Interval value{term.coefficient, term.coefficient};
    for (const Size atom : term.atoms) value = multiply(value, atom.bounds());
    total = add(total, value);
  }
  return total;
}

bool proves_non_negative(Size size) {
  try {
    return Prover().non_negative(size);
  } catch (const CompileError&) {
    return false;  // A step of the proof overflowed.
  }
}

bool proves_at_most(Size a, Size b) {
  if (a == b || a.bounds().high <= b.bounds().low) return true;
  if (a.bounds().low > b.bounds().high || a == INT64_MIN) return false;
  return proves_non_negative(multiply_add(a, -1, b));
}

}  // namespace supple
