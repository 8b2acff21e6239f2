#include "ops/recurrent.h"

#include "graph/regions.h"
#include "ops/activation.h"
#include "ops/elementwise.h"
#include "ops/linear.h"
#include "ops/shape.h"

namespace supple::ops {
namespace {

Value linear(Value x, Value weights, Value bias = {}) {
  Graph& graph = x.graph();
  const Value product = matmul(x, swap_axes(graph.import(weights), 0, 1));
  return bias ? product + graph.import(bias) : product;
}

Value both_biases(const RecurrentWeights& w) {
  return w.input_bias ? w.input_bias + w.hidden_bias : Value();
}

Value gate(Value gates, int number, Size hidden) {
  return slice(gates, 1, {number * hidden, hidden});
}

Value opened(const Gating& gating, Value x) { return gating.gate ? gating.gate(x) : sigmoid(x); }
Value squashed(const Activation& activation, Value x) {
  return activation ? activation(x) : apply(Op::Tanh, x);
}

/// Stated outside the loop, these let its body pack the weights just once.
void require_fit(const Sequence& sequence, const RecurrentWeights& w, int gates, Value h,
                 Size hidden) {
  const Shape wanted = {sequence.x.size(1), w.hidden.size(1)};
  h.graph().require(both(eq(h.size(0), wanted[0]), eq(h.size(1), wanted[1])), "the state of shape ",
                    h.shape(), " must have the shape ", wanted);
  h.graph().require(both(eq(w.hidden.size(0), gates * hidden), eq(w.input.size(0), gates * hidden)),
                    "the weights must have ", gates * hidden, " rows");
  for (const Value bias : {w.input_bias, w.hidden_bias}) {
    if (bias)
      h.graph().require(eq(bias.count(), gates * hidden), "the biases must have ", gates * hidden,
                        " elements");
  }
}

}  // namespace

Recurrence recur(const Sequence& sequence, Value weights, Value bias, const Values& state,
                 const Cell& cell) {
  const Value gates = linear(sequence.x, weights, bias);
  const Size steps = gates.size(0);
  build::Loop loop(gates.graph(), steps);
  Values carried;
  for (const Value part : state) carried.push_back(loop.carry(part));
  loop.body().require(lt(loop.counter(), steps), "the step is in range");
  const auto now = [&](Value x) {
    const Size step = sequence.backward ? steps - 1 - loop.counter() : loop.counter();
    return build::reshape(slice(loop.body().import(x), 0, {step, 1}), without_axis(x.shape(), 0));
  };
  Values next = cell(now(gates), carried);
  for (size_t i = 0; sequence.active && i < next.size(); ++i)
    next[i] = where(unsqueeze(now(sequence.active), 1), next[i], carried[i]);
  Values results = loop.finish(next, {next[0]});
  Value outputs = sequence.backward ? flip(results.back(), 0) : results.back();
  if (sequence.active) outputs = where(unsqueeze(sequence.active, 2), outputs, like(outputs, 0));
  results.pop_back();
  return {outputs, results};
}

Recurrence rnn(const Sequence& sequence, const RecurrentWeights& w, Value h,
               const Activation& activation) {
  require_fit(sequence, w, 1, h, h.size(1));
  return recur(sequence, w.input, both_biases(w), {h}, [&](Value gates, const Values& state) {
    return Values{activation(linear(state[0], w.hidden) + gates)};
  });
}

Recurrence gru(const Sequence& sequence, const RecurrentWeights& w, Value h, const Gating& gating) {
  const Size hidden = h.size(1);
  require_fit(sequence, w, 3, h, hidden);
  const bool resets_first = gating.resets_first;
  const Value early = resets_first ? slice(w.hidden, 0, {0, 2 * hidden}) : w.hidden;
  const Value late = resets_first ? slice(w.hidden, 0, {2 * hidden, hidden}) : Value();
  const Value bias = resets_first ? both_biases(w) : w.input_bias;
  return recur(sequence, w.input, bias, {h}, [&](Value x, const Values& state) {
    const Value y = linear(state[0], early, resets_first ? Value() : w.hidden_bias);
    const auto open = [&](int n) {
      return opened(gating, gate(x, n, hidden) + gate(y, n, hidden));
    };
    const Value recalled =
        resets_first ? linear(open(0) * state[0], late) : open(0) * gate(y, 2, hidden);
    const Value fresh = squashed(gating.candidate, gate(x, 2, hidden) + recalled);
    return Values{(state[0] - fresh) * open(1) + fresh};
  });
}

Recurrence lstm(const Sequence& sequence, const RecurrentWeights& w, Value h, Value c,
                const Gating& gating) {
  const Size hidden = c.size(1);
  require_fit(sequence, w, 4, h, hidden);
  h.graph().require(eq(c.size(0), h.size(0)), "the states ", h.shape(), " and ", c.shape(),
                    " must have one batch size");
  if (w.projection) {
    h.graph().require(both(eq(w.projection.size(0), h.size(1)), eq(w.projection.size(1), hidden)),
                      "the projection ", w.projection.shape(), " does not fit the state");
  } else {
    h.graph().require(eq(hidden, h.size(1)), "the states ", h.shape(), " and ", c.shape(),
                      " must have one shape");
  }
  return recur(sequence, w.input, both_biases(w), {h, c}, [&](Value x, const Values& state) {
    const Value gates = linear(state[0], w.hidden) + x;
    const auto open = [&](int n, Value seen) {
      const Value sum = gate(gates, n, hidden);
      if (!gating.peepholes) return opened(gating, sum);
      const Value peepholes = x.graph().import(gating.peepholes);
      return opened(gating, sum + slice(peepholes, 0, {std::min(n, 2), 1}) * seen);
    };
    const Value taken = open(0, state[1]);
    const Value kept = gating.couples_forget ? like(x, 1) - taken : open(1, state[1]);
    const Value cell = kept * state[1] + taken * squashed(gating.candidate, gate(gates, 2, hidden));
    const Value output = open(3, cell) * squashed(gating.output, cell);
    return Values{w.projection ? linear(output, w.projection) : output, cell};
  });
}

}  // namespace supple::ops
