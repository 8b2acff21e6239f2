#pragma once

#include <deque>

#include "graph/graph.h"

namespace supple {

/// How one element is computed: a scalar expression over loop indices. A kernel is a loop nest
/// around a term, and every target shares this form.
struct Term {
  enum class Kind : uint8_t {
    Literal,      // `node` is a constant with one element
    Position,     // the value of `size`; for f64, its bits
    Load,         // element `size` of the buffer that holds `node`
    Apply,        // the elementwise `op` of `operands`
    Guard,        // operands[0] where `size` holds, else operands[1], which alone is evaluated
    Reduce,       // operands[0] combined by `op` over all values of `loops`
    Accumulator,  // what the kernel's anchor has just computed
  };
  Kind kind = Kind::Literal;
  DType dtype = DType::F32;
  Op op = Op::Add;
  Value node{};
  Size size{};
  Sizes loops{};
  std::vector<const Term*> operands{};
  /// The loop indices that its value depends on.
  Sizes indices{};
  /// Its place among the kernel's terms, where operands come first.
  size_t number = 0;

  bool depends_on(Size index) const { return std::ranges::count(indices, index) > 0; }
};

/// Owns the terms of one kernel.
class Terms {
 public:
  const Term* add(Term term);

  /// Makes `index` stand for the value of `position`, clamped to the index's extent. This is how
  /// a gather's offset stays a size expression.
  void define(Size index, const Term* position) { lookups_[index] = position; }
  /// The term that `index` stands for, or null for a loop index.
  const Term* lookup(Size index) const;

  /// The loop indices that `size` depends on, looking through defined ones.
  Sizes indices_of(Size size) const;
  /// As `stride_along`, but nothing if a defined index in `size` varies with `index`.
  std::optional<Size> stride(Size size, Size index) const;

  const std::deque<Term>& all() const { return terms_; }
  std::deque<Term>& all() { return terms_; }
  /// Replaces loop indices in every term.
  void substitute(const SizeMap<Size>& replacements);

 private:
  void find_indices(Term& term) const;

  std::deque<Term> terms_;
  SizeMap<const Term*> lookups_;
};

}  // namespace supple
