#pragma once

#include <unordered_set>

#include "size/size.h"

namespace supple {

/// What is known about sizes, because it will have been checked.
///
/// Most knowledge becomes a replacement: an equality removes a symbol, and a bound swaps a symbol
/// for a tighter one of the same name. After `simplify`, the context-free rules do the rest.
class Facts {
 public:
  /// Symbols must be declared in the order in which they get their values. An equality replaces
  /// the later symbol by the earlier.
  void declare(Size symbol);

  /// Returns whether `simplify` may now give other answers.
  bool learn(Size condition);

  /// What must hold of the remaining symbols for `condition` to remove a symbol or an operation.
  /// Learn these first, or the bounds of what is removed are lost.
  Sizes consequences(Size condition) const;

  Size simplify(Size size) const { return substitute(size, replacements_); }

  /// Returns nothing if neither the condition nor its opposite can be proved.
  std::optional<bool> decide(Size condition) const;
  bool proves(Size condition) const { return decide(condition).value_or(false); }

 private:
  struct Equation {
    Size atom, value;
  };
  std::optional<Equation> solve(Size condition) const;
  std::optional<bool> decide_simplified(Size condition) const;
  int64_t birth(Size size) const;
  void replace(Size atom, Size value);

  std::unordered_map<std::string, int64_t> births_;
  SizeMap<Size> replacements_;
  Sizes known_;
};

}  // namespace supple
