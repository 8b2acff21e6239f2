#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>

namespace supple {

/// The primitives. `op.cpp` declares each one, with its traits and its shape rule.
enum class Op : uint8_t {
  // Sources.
  Input,  // attribute: the declared sizes, each a constant or a symbol that it binds
  Constant,
  Iota,      // element [i0, i1, ...] is a size expression of `axis_variable`s; f64 for a Real
  ReadSize,  // binds a symbol to the value of a scalar: how data becomes a size
  Seed,      // a u64 scalar that is new for each call
  // Elementwise, on operands of one shape.
  Convert,
  Bitcast,  // to a type of the same width; not for bool or 16-bit floats
  Neg,
  Abs,
  Floor,
  Ceil,
  Round,
  Trunc,
  Sqrt,
  Exp,
  Expm1,
  Log,
  Log1p,
  Tanh,
  Erf,
  Sin,
  Cos,
  Not,
  Add,
  Sub,
  Mul,
  Div,  // integers round toward zero, and give 0 for a divisor of 0
  Rem,  // has the sign of the dividend
  Pow,
  Min,  // Min and Max pass NaN on
  Max,
  And,
  Or,
  Xor,
  ShiftLeft,  // a count that is negative, or the width or more, shifts every bit out
  ShiftRight,
  Equal,
  Less,
  LessEqual,
  Select,
  // Index remaps.
  Reshape,
  Transpose,
  Broadcast,  // keeps the rank; a dimension that is 1, perhaps only at run time, is repeated
  Slice,      // a negative step walks backward
  Pad,        // (x, scalar); negative padding crops
  Concat,
  Gather,  // (x, indices...) -> the indices' shape, then x's other axes; indices are clamped
  // Reductions.
  Reduce,  // drops the axes
  Window,  // reduces every window that lies wholly inside
  // Sequences, in which one element depends on those before it.
  Scan,      // inclusive, along the middle axis of three
  Compact,   // (mask [rows, n], each row's start) -> the flat positions that are true, all `below`
  Scatter,   // (x [rows, n], positions [m], updates [m, n]); `select` replaces; a stray row is
             // skipped. With `parts`, each equal part of the updates goes to that part of the rows.
  Sort,      // unsigned keys [rows, n] -> the positions of each row's k least, in stable order
  Suppress,  // (boxes [(x1, y1, x2, y2, group), n], f64 threshold) -> which boxes NMS keeps
  Fourier,   // the transform of each row, of a `FourierKind`
  // Contractions, all float32.
  MatMul,     // [batch..., m, k] x [batch..., k, n], or [any..., k] x [k, n]
  Conv,       // [n, space..., c] with weights [window..., c / groups, o]
  Attention,  // (q, k, v, scale, bias?) on [batch, position, head, feature]; bias is [b, h, q, k]
  // Contractions on weights that layout has cut into panels, [batch..., panel, k, lanes].
  PackedMatMul,
  PackedConv,  // may have the weights in Winograd's form too, as a third operand
  // A convolution as vendors' libraries take it: weights [o, window..., c / groups], even padding.
  LibraryConv,
  // Control flow; see `regions.h`. The operands are the regions' inputs, and the value is a token.
  If,
  Loop,    // the body's outputs are the carried values, and then those to stack
  Result,  // (token) -> one output; `binds` are those of its sizes that get their values here
};
inline constexpr int kOpCount = static_cast<int>(Op::Result) + 1;

enum Trait : uint8_t {
  kElementwise = 1,
  kRemap = 2,  // moves elements and computes nothing
  kView = 4,   // a remap whose every element comes from its one operand
  kReduction = 8,
  kContraction = 16,
  kBindsSymbols = 32,  // has an effect, and its attributes are never simplified
  kCostly = 64,        // worth storing rather than computing twice
  kSequence = 128,
};

/// What Attention gives for a row whose softmax is NaN.
enum class NanRows : uint8_t { Keep, ZeroIfAllMasked, Zero };

/// Where each operation keeps its attributes.
namespace attribute {
inline constexpr int kDeclared = 0, kExpression = 0, kPermutation = 0, kAxis = 0, kBelow = 0,
                     kNanRows = 0, kParts = 0;
inline constexpr int kKind = 0;                                  // Fourier
inline constexpr int kStarts = 0, kSteps = 1;                    // Slice
inline constexpr int kBefore = 0, kAfter = 1;                    // Pad, Conv, PackedConv
inline constexpr int kAxes = 0, kCombiner = 1;                   // Reduce; Gather has kAxes
inline constexpr int kStrides = 2, kDilations = 3, kWindow = 4;  // Window, Conv, PackedConv
inline constexpr int kColumns = 0;                               // PackedMatMul
inline constexpr int kChannels = 5;                              // PackedConv
inline constexpr int kCondition = 0;                             // If
inline constexpr int kTrips = 0, kCounter = 1, kCarried = 2, kWhile = 3;  // Loop
inline constexpr int kPosition = 1, kBinds = 2;  // Result, which also has kDeclared
}  // namespace attribute

struct Node;
class Conditions;

inline constexpr int kAnyCount = INT32_MIN;

struct OpInfo {
  Op op;
  std::string_view name;
  int operands;  // -n means at least n, and kAnyCount any number
  unsigned traits;
  /// Sets the node's type, or checks it where the builder gives it, and states what must hold.
  void (*rule)(Node& node, Conditions& conditions);
  /// The names of the attribute slots; an unused slot has none.
  std::array<std::string_view, 6> attributes{};
};

const OpInfo& info(Op op);
inline bool has(Op op, unsigned traits) { return (info(op).traits & traits) != 0; }
/// Whether it is in memory without any kernel's work.
inline bool is_given(Op op) {
  return op == Op::Input || op == Op::Constant || op == Op::Seed || op == Op::Result;
}
std::optional<Op> op_named(std::string_view name);

}  // namespace supple
