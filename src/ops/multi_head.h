#pragma once

#include "ops/elementwise.h"

/// The parts of attention layers, on [batch, head, position, feature].
namespace supple::ops {

/// From and to [batch, position, head * feature].
Value split_heads(Value x, Size heads);
Value merge_heads(Value x);
/// Repeats each head of `x`, so that it has `heads`.
Value share_heads(Value x, Size heads);

/// Rotary embedding of as many pairs of features as `cos` has on its last axis. A pair is two
/// neighbours if `interleaved`, and otherwise one from each half.
Value rotate_pairs(Value x, Value cos, Value sin, bool interleaved);

/// How far before and after its own position a query sees. A negative reach has no limit.
struct Reach {
  int64_t before = -1, after = -1;
};
/// Which keys are in reach, or no value if all are. The i64 `offset` is the position of the first
/// query, and broadcasts against [batch, 1, 1, 1].
Value keys_in_reach(Size queries, Size keys, Value offset, Reach reach);

struct Scoring {
  Value bias{};     // floats to add
  Value visible{};  // bools
  std::optional<double> scale{};
  double cap = 0;  // if positive, scores become cap * tanh(score / cap) before the bias
  Value sink{};    // for each head, the score of one more key, whose value is zero
};
/// Several query heads may share a key and a value head. A query that sees nothing gives zeros.
Value attend(Value q, Value k, Value v, const Scoring& scoring);

/// The stages of `attend`, for those who need them, in the type for computing.
struct Scores {
  Value scaled, capped, biased, weights;
};
Scores attention_scores(Value q, Value k, const Scoring& scoring);

struct LinearAttention {
  Value outputs, state;
  Value states;  // after each step, [batch, position, head, key feature, value feature]
};
/// The state [batch, head, key feature, value feature] gains the outer product of each key and
/// value. Before that, it fades by exp(`decay`), and with a `rate` the value becomes that part of
/// what the state does not yet give for the key. Both are optional, and broadcast against `k`.
LinearAttention linear_attention(Value q, Value k, Value v, Value state, Value decay, Value rate,
                                 bool keeps_states);

}  // namespace supple::ops
