#pragma once

#include <vector>

#include "size/size.h"

namespace supple {

/// A coefficient times a sorted product of atoms.
struct Monomial {
  int64_t coefficient = 1;
  Sizes atoms;

  bool operator==(const Monomial&) const = default;
  bool is_single_atom() const { return atoms.size() == 1; }
};

/// Monomials in graded order, highest degree first, so that any constant comes last.
using Polynomial = std::vector<Monomial>;

struct SizeNode {
  Size::Kind kind = Size::Kind::Symbol;
  SizeOp op = SizeOp::Add;
  std::string name{};
  Sizes operands{};
  Polynomial terms{};
  Interval bounds{};
  // Derived from the above.
  Sizes variables{};
  uint64_t hash = 0;
  int depth = 0;
  bool has_index = false;
};

/// Returns the one node that is equal to this, without simplifying it.
Size intern(SizeNode node);

Polynomial terms_of(Size size);
/// Collects like terms and applies no other rule.
Size sum_of(Polynomial terms);
Polynomial multiply(const Polynomial& a, const Polynomial& b);
Polynomial concatenate(Polynomial a, const Polynomial& b);
int64_t constant_term(Size size);

/// size == factor * atom + rest, where no product in `rest` has `atom`.
struct Factored {
  Size factor, rest;
};
Factored factor_out(Size size, Size atom);

/// dividend == quotient * divisor + remainder. It holds for all values, but the remainder is
/// small only in the sense of polynomials.
struct Division {
  Size quotient, remainder;
};
Division divide(Size dividend, Size divisor);

/// The atoms of a polynomial, each once.
Sizes atoms_of(Size size);

}  // namespace supple
