#pragma once

#include <array>

#include "seeded.h"
#include "size/size.h"

namespace supple {

inline constexpr int kAssignments = 24;

/// A size, and what plain integer arithmetic makes of it under each assignment of the variables.
/// It has no value where it divides by zero or leaves 64 bits.
struct Sample {
  Size size;
  std::array<std::optional<int64_t>, kAssignments> values{};
};
using Samples = std::vector<Sample>;

/// The values of `op(operands)`, computed with none of the code under test.
Sample plain(SizeOp op, const Samples& operands);

/// A few variables, assignments for them, and random expressions over them. Parts are often used
/// again, since most rules need one part in two places.
class RandomSizes {
 public:
  struct Options {
    bool indices = true;
    /// Constants and values near the ends of the 64-bit range.
    bool extremes = false;
  };
  RandomSizes(std::mt19937_64& random, Options options);

  const Samples& variables() const { return variables_; }
  const SymbolValues& assignment(int which) const { return assignments_[which]; }

  Sample integer(int depth);
  Sample condition(int depth);
  Samples operands_for(SizeOp op, int depth);

  /// Whether `size` has the sample's value under every assignment that gives it one.
  testing::AssertionResult agrees(Size size, const Sample& sample) const;

 private:
  bool one_in(int64_t count) { return draw(random_, 1, count) == 1; }
  void add_symbol(const std::string& name);
  void add_index(const std::string& name);
  Sample constant();
  Sample divisor(int depth);
  Sample compound(int depth);
  Sample comparand(int depth);

  std::mt19937_64& random_;
  Options options_;
  Samples variables_, parts_;
  std::array<SymbolValues, kAssignments> assignments_;
};

}  // namespace supple
