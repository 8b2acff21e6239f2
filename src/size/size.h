#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "base/error.h"
#include "base/size_op.h"

namespace supple {

struct SizeNode;

/// Inclusive bounds. The extreme values stand for infinity.
struct Interval {
  int64_t low = INT64_MIN, high = INT64_MAX;
  bool operator==(const Interval&) const = default;
};

/// A symbolic 64-bit integer: a constant, or an interned polynomial over atoms. An atom is a
/// symbol, a loop index, or an operation that does not distribute, such as division or minimum.
///
/// Every constructor returns canonical form, so `==` is a cheap test of structure. The question
/// whether two sizes have the same value is `eq(a, b)`, itself a Size that is 0 or 1.
class Size {
 public:
  enum class Kind : uint8_t { Constant, Symbol, Index, Apply, Polynomial };

  Size(int64_t value = 0) : value_(value) {}  // NOLINT(google-explicit-constructor)
  explicit Size(const SizeNode& node) : node_(&node) {}

  /// Symbols with one name have one value. The bounds are a promise that the caller must check.
  static Size symbol(std::string_view name, Interval bounds = {0, INT64_MAX});
  /// A loop variable: 0 <= index < extent.
  static Size index(std::string_view name, Size extent);
  static Size apply(SizeOp op, std::span<const Size> operands);
  static Size apply(SizeOp op, std::initializer_list<Size> operands) {
    return apply(op, std::span(operands.begin(), operands.size()));
  }

  Kind kind() const;
  bool is_constant() const { return node_ == nullptr; }
  bool is(SizeOp op) const { return kind() == Kind::Apply && this->op() == op; }
  /// The value of a constant.
  int64_t value() const;
  /// The name of a symbol or an index.
  const std::string& name() const;
  SizeOp op() const;
  /// An operation's operands, or an index's extent.
  std::span<const Size> operands() const;
  Size extent() const { return operands()[0]; }
  const SizeNode* node() const { return node_; }

  Interval bounds() const;
  /// Whether any loop index occurs in it.
  bool has_index() const;
  /// The symbols and indices that occur in it, each once.
  std::span<const Size> variables() const;
  bool mentions(Size variable) const;
  /// Depends on structure alone, so it is the same in every run.
  uint64_t hash() const;

  bool operator==(const Size&) const = default;

 private:
  const SizeNode* node_ = nullptr;
  int64_t value_ = 0;
};

using Sizes = std::vector<Size>;

Size operator+(Size a, Size b);
Size operator*(Size a, Size b);
inline Size operator-(Size a) { return a * -1; }
inline Size operator-(Size a, Size b) { return a + -b; }

/// Rounds down. The rules assume that a divisor is not zero, so check that where it could be.
inline Size floor_div(Size a, Size b) { return Size::apply(SizeOp::FloorDiv, {a, b}); }
inline Size ceil_div(Size a, Size positive) { return floor_div(a + positive - 1, positive); }
inline Size mod(Size a, Size b) { return Size::apply(SizeOp::Mod, {a, b}); }
inline Size min(Size a, Size b) { return Size::apply(SizeOp::Min, {a, b}); }
inline Size max(Size a, Size b) { return Size::apply(SizeOp::Max, {a, b}); }
inline Size clamp(Size x, Size low, Size high) { return min(max(x, low), high); }
inline Size select(Size condition, Size a, Size b) {
  return Size::apply(SizeOp::Select, {condition, a, b});
}

inline Size eq(Size a, Size b) { return a == b ? 1 : Size::apply(SizeOp::IsZero, {a - b}); }
inline Size ne(Size a, Size b) { return Size::apply(SizeOp::IsNonZero, {a - b}); }
inline Size ge(Size a, Size b) { return Size::apply(SizeOp::IsNonNegative, {a - b}); }
inline Size le(Size a, Size b) { return ge(b, a); }
inline Size gt(Size a, Size b) { return ge(a - 1, b); }
inline Size lt(Size a, Size b) { return gt(b, a); }
inline Size both(Size a, Size b) { return Size::apply(SizeOp::And, {a, b}); }
inline Size either(Size a, Size b) { return Size::apply(SizeOp::Or, {a, b}); }
Size negate(Size condition);

Size product(std::span<const Size> sizes);
inline Sizes part_of(const Sizes& sizes, size_t begin, size_t end) {
  return {sizes.begin() + static_cast<ptrdiff_t>(begin),
          sizes.begin() + static_cast<ptrdiff_t>(end)};
}

struct SizeHash {
  size_t operator()(Size size) const { return size.hash(); }
};
template <class T>
using SizeMap = std::unordered_map<Size, T, SizeHash>;

/// Replaces atoms, then simplifies.
Size substitute(Size size, const SizeMap<Size>& replacements);

using SymbolValues = std::unordered_map<std::string, int64_t>;
/// Returns nothing if a variable has no value, or on overflow.
std::optional<int64_t> evaluate(Size size, const SymbolValues& values);

/// The value at middling sizes, for choices that must be good but need not be right.
int64_t typical_value(Size size);

/// How much `size` grows when `index` grows by one, if that does not depend on `index`.
std::optional<Size> stride_along(Size size, Size index);

/// Reads like Python. `parse_size` reads it back.
std::string to_string(Size size);
std::string to_string(std::span<const Size> sizes);

}  // namespace supple
