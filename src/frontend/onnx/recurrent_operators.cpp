#include "frontend/onnx/call.h"
#include "ops/activation.h"
#include "ops/indexing.h"
#include "ops/recurrent.h"
#include "ops/shape.h"

namespace supple::onnx {
namespace {

using C = const Call&;
using ops::Activation;
using ops::like;

/// The attribute `activations`, for all directions. Each takes the next alpha and beta if it needs
/// one.
std::vector<Activation> activations(C c, const std::vector<std::string>& usual, int directions) {
  std::vector<std::string> names;
  if (c.has("activations")) names = c.attribute("activations").texts;
  for (int i = names.empty() ? 0 : directions; i < directions; ++i)
    names.insert(names.end(), usual.begin(), usual.end());
  if (names.size() < usual.size() * directions)
    throw CompileError("needs {} activations, but has {}", usual.size() * directions, names.size());
  const auto parameters = [&](std::string_view attribute) {
    return [list = c.has(attribute) ? c.attribute(attribute).reals : std::vector<float>(),
            used = size_t{0}](double otherwise) mutable -> double {
      return used < list.size() ? list[used++] : otherwise;
    };
  };
  auto alpha = parameters("activation_alpha"), beta = parameters("activation_beta");
  const auto named = [&](std::string name) -> Activation {
    for (char& letter : name)
      letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
    if (name == "relu") return ops::relu;
    if (name == "sigmoid") return ops::sigmoid;
    if (name == "softsign") return ops::softsign;
    if (name == "tanh") return [](Value x) { return ops::apply(Op::Tanh, x); };
    if (name == "softplus") return [](Value x) { return ops::softplus(x); };
    if (name == "elu") return [a = alpha(1)](Value x) { return ops::elu(x, a); };
    if (name == "leakyrelu")
      return [a = alpha(0.01)](Value x) { return ops::leaky_relu(x, like(x, a)); };
    if (name == "thresholdedrelu")
      return [a = alpha(1)](Value x) { return ops::thresholded_relu(x, a); };
    if (name == "affine") return [a = alpha(1), b = beta(0)](Value x) { return x * a + b; };
    if (name == "scaledtanh")
      return [a = alpha(1), b = beta(1)](Value x) { return ops::apply(Op::Tanh, x * b) * a; };
    if (name == "hardsigmoid")
      return [a = alpha(0.2), b = beta(0.5)](Value x) { return ops::hard_sigmoid(x, a, b); };
    throw CompileError("there is no activation '{}'", name);
  };
  std::vector<Activation> all;
  std::ranges::transform(names, std::back_inserter(all), named);
  return all;
}

Activation clipped(C c, const Activation& activation) {
  if (!c.has("clip")) return activation;
  return [activation, limit = c.real("clip", 0)](Value x) {
    return activation(ops::clamp(x, like(x, -limit), like(x, limit)));
  };
}

/// One direction of the operator, in the form that `ops` takes.
class Direction {
 public:
  /// `order` lists the file's gates in PyTorch's order.
  Direction(C c, int number, const Axes& order) : c_(c), number_(number), order_(order) {}

  Size hidden() const { return c_.has("hidden_size") ? c_.integer("hidden_size") : c_[2].size(-1); }

  Value own(Value all, int rank, int axis = 0) const {
    if (all.rank() != rank)
      throw CompileError("an input of rank {} must have rank {}", all.rank(), rank);
    return build::convert(
        build::reshape(ops::slice(all, axis, {number_, 1}), ops::without_axis(all.shape(), axis)),
        compute_type(all.dtype()));
  }

  Value reordered(Value x, const Axes& order) const {
    const Size rows = hidden() * std::ssize(order);
    c_.graph.require(eq(x.size(0), rows), "weights or biases of shape ", x.shape(), " must have ",
                     rows, " rows");
    Values parts;
    for (const int gate : order) parts.push_back(ops::slice(x, 0, {gate * hidden(), hidden()}));
    return build::concat(parts, 0);
  }

  ops::RecurrentWeights weights() const {
    ops::RecurrentWeights w{reordered(own(c_[1], 3), order_), reordered(own(c_[2], 3), order_)};
    if (!c_.optional(3)) return w;
    const Value biases = own(c_[3], 2);
    const Size half = hidden() * std::ssize(order_);
    w.input_bias = reordered(ops::slice(biases, 0, {0, half}), order_);
    w.hidden_bias = reordered(ops::slice(biases, 0, {half, biases.size(0) - half}), order_);
    return w;
  }

  Value state(size_t position, Value x) const {
    if (c_.optional(position)) return own(c_[position], 3, c_.integer("layout", 0) != 0 ? 1 : 0);
    return ops::broadcast_to(like(x, 0), {x.size(1), hidden()});
  }

 private:
  C c_;
  int number_;
  const Axes& order_;
};

using Layer = ops::Recurrence (*)(C, const Direction&, const ops::Sequence&, const Activation*);

auto recurrent(Layer layer, const Axes& order, const std::vector<std::string>& usual) {
  return [=](C c) {
    const bool batch_first = c.integer("layout", 0) != 0;
    const std::string_view direction =
        c.choice("direction", {"forward", "reverse", "bidirectional"});
    const int directions = direction == "bidirectional" ? 2 : 1;
    if (c[0].rank() != 3) throw CompileError("needs an input of rank 3, not {}", c[0].rank());
    c.graph.require(eq(c[1].size(0), directions), "the weights must be for ", Size(directions),
                    " directions");
    const Value x =
        build::convert(batch_first ? ops::swap_axes(c[0], 0, 1) : c[0], compute_type(c[0].dtype()));
    ops::Sequence sequence{x};
    if (c.optional(4)) {
      c.graph.require(eq(c[4].count(), x.size(1)), "needs ", x.size(1), " lengths");
      sequence.active =
          ops::less(ops::positions(c.graph, part_of(x.shape(), 0, 2), 0),
                    ops::checked_indices(c[4], x.size(0) + 1, 0, ops::Negative::Refused));
    }
    const std::vector<Activation> functions = activations(c, usual, directions);
    std::vector<Values> parts;
    for (int i = 0; i < directions; ++i) {
      sequence.backward = i == 1 || direction == "reverse";
      const ops::Recurrence run =
          layer(c, Direction(c, i, order), sequence, &functions[i * usual.size()]);
      parts.resize(1 + run.state.size());
      parts[0].push_back(ops::unsqueeze(run.outputs, 1));
      for (size_t j = 0; j < run.state.size(); ++j)
        parts[1 + j].push_back(ops::unsqueeze(run.state[j], 0));
    }
    Values results;
    for (const Values& each : parts) {
      const Value all = build::convert(build::concat(each, each[0].rank() - 3), c[0].dtype());
      results.push_back(batch_first ? ops::move_axis(all, -2, 0) : all);
    }
    return results;
  };
}

ops::Recurrence rnn(C c, const Direction& d, const ops::Sequence& s, const Activation* f) {
  return ops::rnn(s, d.weights(), d.state(5, s.x), clipped(c, f[0]));
}

ops::Recurrence gru(C c, const Direction& d, const ops::Sequence& s, const Activation* f) {
  return ops::gru(s, d.weights(), d.state(5, s.x),
                  {.gate = clipped(c, f[0]),
                   .candidate = clipped(c, f[1]),
                   .resets_first = c.integer("linear_before_reset", 0) == 0});
}

ops::Recurrence lstm(C c, const Direction& d, const ops::Sequence& s, const Activation* f) {
  ops::Gating gating{.gate = clipped(c, f[0]),
                     .candidate = clipped(c, f[1]),
                     .output = f[2],
                     .couples_forget = c.integer("input_forget", 0) != 0};
  if (c.optional(7))
    gating.peepholes = build::reshape(d.reordered(d.own(c[7], 2), {0, 2, 1}), {3, d.hidden()});
  return ops::lstm(s, d.weights(), d.state(5, s.x), d.state(6, s.x), gating);
}

}  // namespace

Table recurrent_operators() {
  return {
      {"GRU", recurrent(gru, {1, 0, 2}, {"Sigmoid", "Tanh"})},
      {"LSTM", recurrent(lstm, {0, 2, 3, 1}, {"Sigmoid", "Tanh", "Tanh"})},
      {"RNN", recurrent(rnn, {0}, {"Tanh"})},
  };
}

}  // namespace supple::onnx
