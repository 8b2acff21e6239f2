#pragma once

#include <functional>

#include "graph/graph.h"

/// One direction of one layer of a recurrent network, over [step, batch, feature].
namespace supple::ops {

/// Matrices are [gates * hidden, inputs]. The biases and the projection are optional.
struct RecurrentWeights {
  Value input, hidden, input_bias{}, hidden_bias{}, projection{};
};

struct Sequence {
  Value x;
  /// Optional, bool [step, batch]. Where it is false the state stays, and the output is zero.
  Value active{};
  bool backward = false;
};

struct Recurrence {
  Value outputs;
  Values state;
};

/// Takes the input's part of the gates for one step, and the state, and gives the next state. The
/// first part of a state is also the output. It must `import` whatever else it reads.
using Cell = std::function<Values(Value gates, const Values& state)>;
/// The inputs of all steps go through `weights` and `bias` at once, outside the loop.
Recurrence recur(const Sequence& sequence, Value weights, Value bias, const Values& state,
                 const Cell& cell);

/// Each takes its state as [batch, hidden], and has its gates in PyTorch's order.
Recurrence rnn(const Sequence& sequence, const RecurrentWeights& w, Value h,
               const std::function<Value(Value)>& activation);
Recurrence gru(const Sequence& sequence, const RecurrentWeights& w, Value h);
Recurrence lstm(const Sequence& sequence, const RecurrentWeights& w, Value h, Value c);

}  // namespace supple::ops
