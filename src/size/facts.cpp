#include "size/facts.h"

#include "size/bounds.h"
#include "size/polynomial.h"

namespace supple {
namespace {

bool contains(Size size, Size atom) {
  return substitute(size, {{atom, Size::symbol("?")}}) != size;
}

/// The symbol that `condition` bounds by a constant, with its tighter bounds.
std::optional<std::pair<Size, Interval>> tightened(Size condition) {
  if (!condition.is(SizeOp::IsNonNegative)) return std::nullopt;
  const Size size = condition.operands()[0];
  const Polynomial terms = terms_of(size - constant_term(size));
  if (terms.size() != 1 || !terms[0].is_single_atom()) return std::nullopt;
  const Size symbol = terms[0].atoms[0];
  if (symbol.kind() != Size::Kind::Symbol) return std::nullopt;
  Interval bounds = symbol.bounds();
  if (terms[0].coefficient == 1) bounds.low = -constant_term(size);
  if (terms[0].coefficient == -1) bounds.high = constant_term(size);
  return std::pair(symbol, bounds);
}

/// What `operation == value` says about the operands, if it brings in no other symbol.
Sizes operand_bounds(Size operation, Size value) {
  if (!std::ranges::all_of(value.variables(), [&](Size v) { return operation.mentions(v); }))
    return {};
  const std::span<const Size> x = operation.operands();
  if (operation.is(SizeOp::Min)) return {ge(x[0], value), ge(x[1], value)};
  if (operation.is(SizeOp::Max)) return {le(x[0], value), le(x[1], value)};
  if (operation.is(SizeOp::FloorDiv) && x[1].bounds().low > 0)
    return {ge(x[0], value * x[1]), lt(x[0], (value + 1) * x[1])};
  return {};
}

}  // namespace

void Facts::declare(Size symbol) { births_.emplace(symbol.name(), births_.size()); }

int64_t Facts::birth(Size size) const {
  int64_t latest = -1;
  for (const Size symbol : size.variables()) {
    const auto found = births_.find(symbol.name());
    if (found != births_.end()) latest = std::max(latest, found->second);
  }
  return latest;
}

std::optional<Facts::Equation> Facts::solve(Size condition) const {
  if (!condition.is(SizeOp::IsZero)) return std::nullopt;
  const Size difference = condition.operands()[0];
  for (const Size atom : atoms_of(difference)) {
    const auto [factor, rest] = factor_out(difference, atom);
    if ((factor != 1 && factor != -1) || birth(atom) < birth(rest) || contains(rest, atom))
      continue;
    // A symbol must not be replaced by an expression of its own.
    if (atom.kind() == Size::Kind::Symbol && birth(atom) == birth(rest)) continue;
    return Equation{atom, -factor * rest};
  }
  return std::nullopt;
}

Sizes Facts::consequences(Size condition) const {
  const std::optional<Equation> equation = solve(simplify(condition));
  if (!equation) return {};
  if (equation->atom.kind() != Size::Kind::Symbol)
    return operand_bounds(equation->atom, equation->value);
  const Interval bounds = equation->atom.bounds();
  Sizes conditions;
  if (bounds.low != INT64_MIN) conditions.push_back(ge(equation->value, bounds.low));
  if (bounds.high != INT64_MAX) conditions.push_back(le(equation->value, bounds.high));
  return conditions;
}

void Facts::replace(Size atom, Size value) {
  const SizeMap<Size> step = {{atom, value}};
  const auto may_change = [&](Size size) { return size.mentions(atom.variables()[0]); };
  std::vector<Equation> added;
  for (auto& [from, to] : replacements_) {
    if (may_change(to)) to = substitute(to, step);
    if (from.kind() != Size::Kind::Apply || !may_change(from)) continue;
    // An operation that was replaced must still be recognised after its operands change.
    const Size source = substitute(from, step);
    if (source.kind() == Size::Kind::Apply && !contains(to, source)) added.push_back({source, to});
  }
  replacements_[atom] = value;
  for (const Equation& equation : added) replacements_.emplace(equation.atom, equation.value);
  for (Size& condition : known_) condition = substitute(condition, step);
  std::erase_if(known_, [](Size condition) { return condition.is_constant(); });
}

bool Facts::learn(Size condition) {
  condition = simplify(condition);
  if (condition.is_constant()) return false;
  if (condition.is(SizeOp::And)) {
    const bool first = learn(condition.operands()[0]);
    return learn(condition.operands()[1]) || first;
  }
  if (const auto bound = tightened(condition)) {
    replace(bound->first, Size::symbol(bound->first.name(), bound->second));
    return true;
  }
  if (const std::optional<Equation> equation = solve(condition)) {
    replace(equation->atom, equation->value);
    return true;
  }
  known_.push_back(condition);
  return false;
}

std::optional<bool> Facts::decide(Size condition) const {
  return decide_simplified(simplify(condition));
}

std::optional<bool> Facts::decide_simplified(Size condition) const {
  if (condition.is_constant()) return condition != 0;
  const auto follows = [&](Size goal) {
    return std::ranges::any_of(known_, [&](Size fact) {
      return fact == goal || (fact.is(SizeOp::IsNonNegative) && goal.is(SizeOp::IsNonNegative) &&
                              proves_at_most(fact.operands()[0], goal.operands()[0]));
    });
  };
  if (follows(condition)) return true;
  if (!known_.empty() && follows(negate(condition))) return false;
  if (condition.is(SizeOp::And) || condition.is(SizeOp::Or)) {
    const bool dominant = condition.is(SizeOp::Or);
    const std::optional<bool> a = decide_simplified(condition.operands()[0]);
    const std::optional<bool> b = decide_simplified(condition.operands()[1]);
    if (a == dominant || b == dominant) return dominant;
    if (a && b) return !dominant;
  }
  return std::nullopt;
}

}  // namespace supple
