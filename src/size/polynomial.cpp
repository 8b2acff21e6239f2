#include "size/polynomial.h"

#include <algorithm>
#include <iterator>

namespace supple {
namespace {

bool atom_precedes(Size a, Size b) {
  return a.hash() != b.hash() ? a.hash() < b.hash() : std::less<>()(a.node(), b.node());
}

bool monomial_precedes(const Monomial& a, const Monomial& b) {
  if (a.atoms.size() != b.atoms.size()) return a.atoms.size() > b.atoms.size();
  return std::ranges::lexicographical_compare(a.atoms, b.atoms, atom_precedes);
}

int64_t checked(SizeOp op, int64_t a, int64_t b) {
  const std::optional<int64_t> result = apply(op, a, b);
  if (!result) throw CompileError("arithmetic on the sizes {} and {} overflows 64 bits", a, b);
  return *result;
}

}  // namespace

Polynomial terms_of(Size size) {
  if (size == 0) return {};
  if (size.is_constant()) return {{size.value(), {}}};
  if (size.kind() == Size::Kind::Polynomial) return size.node()->terms;
  return {{1, {size}}};
}

Size sum_of(Polynomial terms) {
  std::ranges::sort(terms, monomial_precedes);
  Polynomial collected;
  for (Monomial& term : terms) {
    if (!collected.empty() && collected.back().atoms == term.atoms) {
      int64_t& total = collected.back().coefficient;
      total = checked(SizeOp::Add, total, term.coefficient);
    } else {
      collected.push_back(std::move(term));
    }
  }
  std::erase_if(collected, [](const Monomial& term) { return term.coefficient == 0; });
  if (collected.empty()) return 0;
  if (collected.size() == 1) {
    const Monomial& only = collected[0];
    if (only.atoms.empty()) return only.coefficient;
    if (only.is_single_atom() && only.coefficient == 1) return only.atoms[0];
  }
  return intern({.kind = Size::Kind::Polynomial, .terms = std::move(collected)});
}

Polynomial multiply(const Polynomial& a, const Polynomial& b) {
  constexpr size_t kMaxTerms = 1 << 16, kMaxDegree = 256;
  if (a.size() * b.size() > kMaxTerms)
    throw CompileError("a size has more than {} terms", kMaxTerms);
  Polynomial result;
  for (const Monomial& x : a) {
    for (const Monomial& y : b) {
      Monomial term{checked(SizeOp::Mul, x.coefficient, y.coefficient), {}};
      std::ranges::merge(x.atoms, y.atoms, std::back_inserter(term.atoms), atom_precedes);
      if (term.atoms.size() > kMaxDegree) {
        throw CompileError("a size is a product of more than {} factors", kMaxDegree);
      }
      result.push_back(std::move(term));
    }
  }
  return result;
}

Polynomial concatenate(Polynomial a, const Polynomial& b) {
  a.insert(a.end(), b.begin(), b.end());
  return a;
}

int64_t constant_term(Size size) {
  if (size.is_constant()) return size.value();
  if (size.kind() != Size::Kind::Polynomial) return 0;
  const Monomial& last = size.node()->terms.back();
  return last.atoms.empty() ? last.coefficient : 0;
}

Factored factor_out(Size size, Size atom) {
  Polynomial factor, rest;
  for (Monomial& term : terms_of(size)) {
    const auto found = std::ranges::find(term.atoms, atom);
    const bool has_atom = found != term.atoms.end();
    if (has_atom) term.atoms.erase(found);
    (has_atom ? factor : rest).push_back(std::move(term));
  }
  return {sum_of(std::move(factor)), sum_of(std::move(rest))};
}

Division divide(Size dividend, Size divisor) {
  const Polynomial divisor_terms = terms_of(divisor);
  if (divisor_terms.empty()) return {0, dividend};
  const Monomial& lead = divisor_terms.front();
  Polynomial quotient, remainder, left = terms_of(dividend);
  // Each step removes the highest term and adds only lower ones, so this ends.
  while (!left.empty()) {
    const Monomial& top = left.front();
    if (apply(SizeOp::Mod, top.coefficient, lead.coefficient) != 0 ||
        !std::ranges::includes(top.atoms, lead.atoms, atom_precedes)) {
      remainder.push_back(top);
      left.erase(left.begin());
      continue;
    }
    Monomial step{checked(SizeOp::FloorDiv, top.coefficient, lead.coefficient), {}};
    std::ranges::set_difference(top.atoms, lead.atoms, std::back_inserter(step.atoms),
                                atom_precedes);
    quotient.push_back(step);
    step.coefficient = checked(SizeOp::Mul, step.coefficient, -1);
    left = terms_of(sum_of(concatenate(std::move(left), multiply({step}, divisor_terms))));
  }
  return {sum_of(std::move(quotient)), sum_of(std::move(remainder))};
}

Sizes atoms_of(Size size) {
  Sizes atoms;
  for (const Monomial& term : terms_of(size)) {
    for (const Size atom : term.atoms) {
      if (std::ranges::find(atoms, atom) == atoms.end()) atoms.push_back(atom);
    }
  }
  return atoms;
}

}  // namespace supple
