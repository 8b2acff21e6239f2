#include "size/bounds.h"

#include "size/polynomial.h"

namespace supple {
namespace {

constexpr Interval kAnything;

// Only a low bound of INT64_MIN and a high bound of INT64_MAX are infinite. At the other end, each
// is an ordinary number. Infinite means unbounded: a step of a rule or a proof may leave 64 bits.

Interval add(Interval a, Interval b) {
  const auto sum = [](int64_t x, int64_t y, int64_t infinity) {
    return x == infinity || y == infinity ? infinity : apply(SizeOp::Add, x, y).value_or(infinity);
  };
  return {sum(a.low, b.low, INT64_MIN), sum(a.high, b.high, INT64_MAX)};
}

Interval multiply(Interval a, Interval b) {
  using Wide = __int128;
  // Any multiple of this but zero is infinite again.
  const auto top = [](Interval x) { return x.high == INT64_MAX ? Wide{1} << 63 : Wide{x.high}; };
  const auto narrow = [](Wide x) {
    return static_cast<int64_t>(std::clamp<Wide>(x, INT64_MIN, INT64_MAX));
  };
  const auto [low, high] =
      std::minmax({Wide{a.low} * b.low, a.low * top(b), top(a) * b.low, top(a) * top(b)});
  return {narrow(low), narrow(high)};
}

Interval quotient(Interval a, Interval b) {
  if (b.low < 0 || b.high == 0) return kAnything;
  const int64_t least = std::max<int64_t>(b.low, 1);
  const auto divided = [](int64_t x, int64_t y, int64_t infinity) {
    return x == infinity ? x : apply(SizeOp::FloorDiv, x, y).value_or(infinity);
  };
  const bool vanishes = b.high == INT64_MAX;
  return {a.low >= 0 && vanishes ? 0 : divided(a.low, a.low < 0 ? least : b.high, INT64_MIN),
          a.high < 0 && vanishes ? -1 : divided(a.high, a.high < 0 ? b.high : least, INT64_MAX)};
}

Interval operation_bounds(SizeOp op, std::span<const Size> operands) {
  const Interval a = operands[0].bounds(), b = operands.back().bounds();
  switch (op) {
    case SizeOp::FloorDiv: return quotient(a, b);
    case SizeOp::Mod:
      if (b.low < 0 || b.high == 0) return kAnything;
      return {0,
              std::min(b.high == INT64_MAX ? b.high : b.high - 1, a.low >= 0 ? a.high : INT64_MAX)};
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
    return {0, extent == INT64_MAX ? extent : std::max<int64_t>(extent, 1) - 1};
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

bool proves_non_negative(Size size) { return proves_at_most(0, size); }

bool proves_at_most(Size a, Size b) {
  // Symbols and constants lie within 64 bits even where their bounds are infinite.
  const auto fits = [](Size x) { return x.is_constant() || x.kind() == Size::Kind::Symbol; };
  const int64_t high = a.bounds().high, low = b.bounds().low;
  if (a == b || (high <= low && (high != INT64_MAX || fits(a)) && (low != INT64_MIN || fits(b))))
    return true;
  if (a.bounds().low > b.bounds().high) return false;
  try {
    return Prover().non_negative(a == 0 ? b : multiply_add(a, -1, b));
  } catch (const CompileError&) {
    return false;  // A step of the proof overflowed.
  }
}

}  // namespace supple
