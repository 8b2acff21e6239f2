#include "size/rules.h"

#include <numeric>

#include "size/bounds.h"
#include "size/polynomial.h"

namespace supple {
namespace {

using Operands = std::span<const Size>;
using Result = std::optional<Size>;
using enum SizeOp;

bool is_truth(Size x) { return x.bounds().low >= 0 && x.bounds().high <= 1; }
/// Divisors are not zero, so one that is not negative is positive.
bool is_positive_divisor(Size d) { return d.bounds().low >= 0; }
bool is_below(Size x, Size d) { return proves_non_negative(x) && proves_at_most(x + 1, d); }

template <class Make>
Result when(bool condition, Make make) {
  return condition ? Result(make()) : std::nullopt;
}
#define WHEN(condition, result) when((condition), [&]() -> Size { return (result); })

/// x == sign * atom + rest, for the first atom of this operation that stands alone.
struct LoneAtom {
  Size atom, rest;
  int64_t sign;
};
std::optional<LoneAtom> lone_atom(Size x, SizeOp op) {
  for (const Size atom : atoms_of(x)) {
    if (!atom.is(op)) continue;
    const auto [factor, rest] = factor_out(x, atom);
    if (factor == 1 || factor == -1) return LoneAtom{atom, rest, factor.value()};
  }
  return std::nullopt;
}

/// The greatest common divisor of the coefficients, the constant's apart.
int64_t content(Size x) {
  int64_t common = 0;
  for (const Monomial& term : terms_of(x)) {
    if (term.coefficient == INT64_MIN) return 1;
    if (!term.atoms.empty()) common = std::gcd(common, term.coefficient);
  }
  return common;
}

int count_divisions(Size x) {
  if (x.is_constant()) return 0;
  return static_cast<int>(std::ranges::count_if(
      atoms_of(x), [](Size atom) { return atom.is(FloorDiv) || atom.is(Mod); }));
}

Result recombine(Operands x) {
  if (count_divisions(x[0]) + count_divisions(x[1]) < 2) return std::nullopt;
  const Size sum = sum_of(concatenate(terms_of(x[0]), terms_of(x[1])));
  for (const Size atom : atoms_of(sum)) {
    if (!atom.is(Mod)) continue;
    const Size a = atom.operands()[0], d = atom.operands()[1];
    const auto [factor, rest] = factor_out(sum, atom);
    const Polynomial remainder = concatenate(terms_of(a), terms_of(-d * floor_div(a, d)));
    const Polynomial replaced = multiply(terms_of(factor), remainder);
    const Size result = sum_of(concatenate(terms_of(rest), replaced));
    if (count_divisions(result) - count_divisions(a) < count_divisions(sum) - 1 &&
        count_divisions(result) < count_divisions(sum)) {
      return rest + sum_of(replaced);
    }
  }
  return std::nullopt;
}

/// Takes whole multiples of the divisor out, and leaves a constant in [0, divisor).
Division split_multiples(Size x, Size d) {
  Division split = divide(x, d);
  if (d.is_constant() && d.value() > 0) {
    const Size whole = floor_div(constant_term(split.remainder), d);
    split = {split.quotient + whole, split.remainder - whole * d};
  }
  return split;
}

/// Padding up to a multiple gives this. As a product, the size divides evenly later on.
Result round_up(Operands x) {
  for (const int i : {0, 1}) {
    if (!x[i].is(Mod) || x[i].has_index()) continue;
    const Size a = x[i].operands()[0], d = x[i].operands()[1], padded = x[1 - i];
    if (!d.is_constant() || d.value() < 2 || padded.is_constant()) continue;
    const Size total = sum_of(concatenate(terms_of(a), terms_of(padded)));
    if (split_multiples(total, d).remainder == 0) return d * ceil_div(padded, d);
  }
  return std::nullopt;
}

Result drop_inner_modulo(Operands x) {
  const auto lone = lone_atom(x[0], Mod);
  return WHEN(lone && !x[0].has_index() && lone->atom.operands()[1] == x[1],
              mod(lone->atom.operands()[0] * lone->sign + lone->rest, x[1]));
}

/// x == factor * coarse + fine with 0 <= fine < factor, for a factor of the divisor.
struct Scaled {
  Size factor, coarse, fine;
};
std::optional<Scaled> split_scale(Size x, Size d) {
  if (!is_positive_divisor(d) || d == 0) return std::nullopt;
  const int64_t whole = std::gcd(content(d), constant_term(d));
  for (const Monomial& term : terms_of(x)) {
    if (term.atoms.empty() || term.coefficient == INT64_MIN) continue;
    const int64_t factor = std::gcd(term.coefficient, whole);
    if (factor == 1) continue;
    const auto [coarse, fine] = split_multiples(x, factor);
    if (is_below(fine, factor)) return Scaled{factor, coarse, fine};
  }
  return std::nullopt;
}

Result divide_multiples(Operands x) {
  const auto [quotient, remainder] = split_multiples(x[0], x[1]);
  return quotient == 0 ? Result() : quotient + floor_div(remainder, x[1]);
}

Result drop_multiples(Operands x) {
  const auto [quotient, remainder] = split_multiples(x[0], x[1]);
  return quotient == 0 ? Result() : mod(remainder, x[1]);
}

Result merge_divisions(Operands x) {
  const auto inner = lone_atom(x[0], FloorDiv);
  if (!inner || inner->sign != 1 || !inner->rest.is_constant()) return std::nullopt;
  const Size a = inner->atom.operands()[0], d = inner->atom.operands()[1];
  return WHEN(is_positive_divisor(x[1]), floor_div(a + inner->rest * d, d * x[1]));
}

Result divide_scaled(Operands x) {
  const auto s = split_scale(x[0], x[1]);
  return s ? floor_div(s->coarse, divide(x[1], s->factor).quotient) : Result();
}

Result modulo_scaled(Operands x) {
  const auto s = split_scale(x[0], x[1]);
  return s ? s->factor * mod(s->coarse, divide(x[1], s->factor).quotient) + s->fine : Result();
}

Result zero_by_bounds(Operands x) {
  return WHEN(proves_at_most(1, x[0]) || proves_at_most(x[0], -1), 0);
}

Result zero_of_truth(Operands x) {
  const Size c = x[0];
  if (c.kind() != Size::Kind::Apply) return std::nullopt;
  const Operands y = c.operands();
  switch (c.op()) {
    case IsZero: return ne(y[0], 0);
    case IsNonZero: return eq(y[0], 0);
    case IsNonNegative: return lt(y[0], 0);
    case And: return either(negate(y[0]), negate(y[1]));
    case Or: return both(negate(y[0]), negate(y[1]));
    default: return std::nullopt;
  }
}

Result zero_of_scaled(Operands x) {
  const int64_t common = terms_of(x[0]).front().coefficient < 0 ? -content(x[0]) : content(x[0]);
  if (common == 1) return std::nullopt;
  const auto [quotient, remainder] = divide(x[0], common);
  return remainder == 0 ? negate(quotient) : 0;
}

Result zero_of_product(Operands x) {
  const Polynomial terms = terms_of(x[0]);
  if (terms.size() != 1 || terms[0].atoms.size() < 2) return std::nullopt;
  Size any = 0;
  for (const Size atom : terms[0].atoms) any = either(any, negate(atom));
  return any;
}

template <SizeOp kOp>
Result zero_of_extreme(Operands x) {
  const auto lone = lone_atom(x[0], kOp);
  if (!lone) return std::nullopt;
  const Size other = lone->rest * -lone->sign;
  const auto wins = [](Size a, Size b) { return kOp == Min ? le(a, b) : ge(a, b); };
  for (const int i : {0, 1}) {
    const Size a = lone->atom.operands()[i], b = lone->atom.operands()[1 - i];
    if (a == other) return wins(a, b);
    if (wins(b, other) == 0) return eq(a, other);
  }
  return std::nullopt;
}

Result non_zero(Operands x) {
  const Size zero = negate(x[0]);
  if (zero.is(IsZero) && zero.operands()[0] == x[0]) return std::nullopt;
  return negate(zero);
}

Result order_by_bounds(Operands x) {
  if (proves_non_negative(x[0])) return 1;
  return WHEN(proves_at_most(x[0], -1), 0);
}

Result order_of_quotient(Operands x) {
  const auto lone = lone_atom(x[0], FloorDiv);
  if (!lone || !lone->rest.is_constant()) return std::nullopt;
  const Size a = lone->atom.operands()[0], d = lone->atom.operands()[1];
  return WHEN(d.bounds().low > 0,
              lone->sign > 0 ? ge(a, -lone->rest * d) : lt(a, (lone->rest + 1) * d));
}

template <SizeOp kOp>
Result order_of_extreme(Operands x) {
  const auto lone = lone_atom(x[0], kOp);
  if (!lone || !lone->rest.is_constant() || x[0].has_index()) return std::nullopt;
  const auto holds = [&](int i) {
    return ge(lone->atom.operands()[i] * lone->sign + lone->rest, 0);
  };
  return Size::apply((kOp == Min) == (lone->sign > 0) ? And : Or, {holds(0), holds(1)});
}

template <SizeOp kOp>
Result extreme_by_order(Operands x) {
  const Size neutral = kOp == Min ? INT64_MAX : INT64_MIN;
  if (x[0] == neutral || x[1] == neutral) return x[x[0] == neutral ? 1 : 0];
  if (proves_at_most(x[0], x[1])) return x[kOp == Min ? 0 : 1];
  return WHEN(proves_at_most(x[1], x[0]), x[kOp == Min ? 1 : 0]);
}

/// Slicing a slice from the front gives this. Without the rule, each slice doubles the size's text.
Result minimum_of_remainder(Operands x) {
  for (const int i : {0, 1}) {
    const auto lone = lone_atom(x[i], Min);
    const Size b = x[1 - i];
    if (!lone || lone->sign != -1 || b.bounds().low < 0) continue;
    const Operands y = lone->atom.operands();
    if (y[0] == lone->rest || y[1] == lone->rest)
      return min(lone->rest, y[y[0] == lone->rest ? 1 : 0] + b) - lone->atom;
  }
  return std::nullopt;
}

Result maximum_of_remainder(Operands x) {
  for (const int i : {0, 1}) {
    const auto lone = lone_atom(x[i], Min);
    if (!lone || lone->sign != -1 || !x[1 - i].is_constant()) continue;
    const Operands y = lone->atom.operands();
    for (const int j : {0, 1}) {
      if (proves_at_most(lone->rest - y[j], x[1 - i])) return max(lone->rest - y[1 - j], x[1 - i]);
    }
  }
  return std::nullopt;
}

template <SizeOp kOp>
Result merge_extremes(Operands x) {
  for (const int i : {0, 1}) {
    const auto lone = lone_atom(x[i], kOp);
    if (!lone || lone->sign != 1 || !lone->rest.is_constant() || !x[1 - i].is_constant()) continue;
    const Operands y = lone->atom.operands();
    if (!y[1].is_constant()) continue;
    return Size::apply(kOp, {y[0] + lone->rest, Size::apply(kOp, {y[1] + lone->rest, x[1 - i]})});
  }
  return std::nullopt;
}

/// `kNeutral` is the operand that leaves the other as it is.
template <int64_t kNeutral>
Result logic_with_constant(Operands x) {
  for (const int i : {0, 1}) {
    if (!x[i].is_constant() || !is_truth(x[1 - i])) continue;
    return (x[i] != 0) == (kNeutral != 0) ? x[1 - i] : 1 - kNeutral;
  }
  return std::nullopt;
}

// clang-format off
constexpr Rule kRules[] = {
  {Add, "x // d * d + x % d -> x", recombine},
  {Add, "x + y % d -> d * ((x + d - 1) // d) if d divides x + y", round_up},

  {FloorDiv, "(q * d + r) // d -> q + r // d", divide_multiples},
  {FloorDiv, "x // d -> 0 if 0 <= x < d", [](Operands x) { return WHEN(x[0] == 0 || is_below(x[0], x[1]), 0); }},
  {FloorDiv, "(x // a + c) // b -> (x + c * a) // (a * b) if b > 0", merge_divisions},
  {FloorDiv, "(g * x + r) // (g * d) -> x // d if 0 <= r < g", divide_scaled},

  {Mod, "(q * d + r) % d -> r % d", drop_multiples},
  {Mod, "x % d -> x if 0 <= x < d", [](Operands x) { return WHEN(x[0] == 0 || is_below(x[0], x[1]), x[0]); }},
  {Mod, "x % (k * d) % d -> x % d", [](Operands x) {
     return WHEN(x[0].is(Mod) && divide(x[0].operands()[1], x[1]).remainder == 0, mod(x[0].operands()[0], x[1])); }},
  {Mod, "(r - x % d) % d -> (r - x) % d", drop_inner_modulo},
  {Mod, "(g * x + r) % (g * d) -> g * (x % d) + r if 0 <= r < g", modulo_scaled},

  {Min, "min(x, y) -> x if x <= y", extreme_by_order<Min>},
  {Min, "min(min(x, a) + c, b) -> min(x + c, min(a + c, b)) for constants", merge_extremes<Min>},
  {Min, "min(x - min(x, a), b) -> min(x, a + b) - min(x, a) if b >= 0", minimum_of_remainder},
  {Max, "max(x, y) -> y if x <= y", extreme_by_order<Max>},
  {Max, "max(max(x, a) + c, b) -> max(x + c, max(a + c, b)) for constants", merge_extremes<Max>},
  {Max, "max(x - min(y, z), c) -> max(x - z, c) if x - y <= c", maximum_of_remainder},

  {Select, "select(true, x, y) -> x", [](Operands x) { return WHEN(x[0].is_constant(), x[0] != 0 ? x[1] : x[2]); }},
  {Select, "select(c, x, x) -> x", [](Operands x) { return WHEN(x[1] == x[2], x[1]); }},
  {Select, "select(x == y, x, y) -> y", [](Operands x) {
     return WHEN(x[0].is(IsZero) && (x[0].operands()[0] == x[1] - x[2] || x[0].operands()[0] == x[2] - x[1]), x[2]); }},

  {IsZero, "not (x >= 0) -> x < 0, and De Morgan's laws", zero_of_truth},
  {IsZero, "x == 0 -> false if x > 0 or x < 0", zero_by_bounds},
  {IsZero, "g * x + r == 0 -> r == 0 and x == 0", zero_of_scaled},
  {IsZero, "x * y == 0 -> x == 0 or y == 0", zero_of_product},
  {IsZero, "min(x, y) == x -> x <= y; min(x, y) == z -> x == z if y > z", zero_of_extreme<Min>},
  {IsZero, "max(x, y) == x -> x >= y; max(x, y) == z -> x == z if y < z", zero_of_extreme<Max>},

  {IsNonZero, "x != 0 -> x >= 1 if x >= 0", [](Operands x) {
     return WHEN(x[0].bounds().low >= 0 && terms_of(x[0])[0].atoms.size() == 1, is_truth(x[0]) ? x[0] : ge(x[0], 1)); }},
  {IsNonZero, "x != 0 -> not (x == 0), where that simplifies", non_zero},

  {IsNonNegative, "x >= 0 -> true or false, by proof", order_by_bounds},
  {IsNonNegative, "g * x + r >= 0 -> x + r // g >= 0", [](Operands x) {
     return WHEN(content(x[0]) > 1, ge(split_multiples(x[0], content(x[0])).quotient, 0)); }},
  {IsNonNegative, "x // d >= c -> x >= c * d if d > 0", order_of_quotient},
  {IsNonNegative, "min(x, y) >= c -> x >= c and y >= c", order_of_extreme<Min>},
  {IsNonNegative, "max(x, y) >= c -> x >= c or y >= c", order_of_extreme<Max>},

  {And, "true and x -> x; false and x -> false", logic_with_constant<1>},
  {And, "x and x -> x", [](Operands x) { return WHEN(x[0] == x[1] && is_truth(x[0]), x[0]); }},
  {Or, "false or x -> x; true or x -> true", logic_with_constant<0>},
  {Or, "x or x -> x", [](Operands x) { return WHEN(x[0] == x[1] && is_truth(x[0]), x[0]); }},
};
// clang-format on

#undef WHEN

}  // namespace

std::span<const Rule> rules() { return kRules; }

}  // namespace supple
