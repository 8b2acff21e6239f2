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

using Activation = std::function<Value(Value)>;
/// The variations that ONNX allows. Gates are sigmoids by default, and the others tanh.
struct Gating {
  Activation gate{}, candidate{}, output{};
  /// A GRU resets the state before it is multiplied, rather than after.
  bool resets_first = false;
  /// An LSTM forgets as much as it takes in.
  bool couples_forget = false;
  /// For an LSTM, what the cell adds to the input, forget and output gates: [3, hidden].
  Value peepholes{};
};

/// Each takes its state as [batch, hidden], and has its gates in PyTorch's order.
Recurrence rnn(const Sequence& sequence, const RecurrentWeights& w, Value h,
               const Activation& activation);
Recurrence gru(const Sequence& sequence, const RecurrentWeights& w, Value h,
               const Gating& gating = {});
Recurrence lstm(const Sequence& sequence, const RecurrentWeights& w, Value h, Value c,
                const Gating& gating = {});

}  // namespace supple::ops
