#include "frontend/onnx/call.h"
#include "ops/indexing.h"
#include "ops/reduction.h"
#include "ops/shape.h"

namespace supple::onnx {
namespace {

using C = const Call&;
using ops::apply;
using ops::like;
using ops::Negative;

Value likelihood_loss(C c, Value logs) {
  Value target = build::convert(c[1], DType::I64);
  const Value ignored =
      c.has("ignore_index")
          ? ops::equal(target, ops::scalar(c.graph, DType::I64, c.integer("ignore_index")))
          : ops::scalar(c.graph, DType::Bool, 0);
  target = ops::where(ignored, like(target, 0), target);
  const Shape shape = ops::without_axis(logs.shape(), normalize_axis(1, logs.rank()));
  const Value chosen =
      build::reshape(ops::take_along(logs, ops::unsqueeze(target, 1), 1, Negative::Refused), shape);
  const Value zero = like(logs, 0);
  const Value weight =
      c.optional(2) ? build::convert(ops::take(c[2], target, 0, Negative::Refused), logs.dtype())
                    : ops::broadcast_to(like(logs, 1), shape);
  Value loss = ops::where(ignored, zero, -chosen * weight);
  const std::string_view reduction = c.choice("reduction", {"mean", "sum", "none"});
  const ops::Over all{build::identity_permutation(loss.rank())};
  if (reduction != "none") loss = ops::sum(loss, all);
  if (reduction == "mean") loss = loss / ops::sum(ops::where(ignored, zero, weight), all);
  return build::convert(loss, c[0].dtype());
}

Value wide_scores(C c) { return build::convert(c[0], compute_type(c[0].dtype())); }

Values cross_entropy(C c) {
  const Value logs = ops::log_softmax(wide_scores(c), normalize_axis(1, c[0].rank()));
  return {likelihood_loss(c, logs), build::convert(logs, c[0].dtype())};
}

/// What an optimiser knows of one tensor. The gradient includes that of the norm's penalty.
struct Step {
  Value rate, count, x, gradient;
  Values state;
};

/// The inputs are the rate, the count of steps, and then each kind of tensor for all tensors.
auto optimizer(size_t states, Values (*update)(C, const Step&)) {
  return [=](C c) {
    const size_t inputs = c.all().size(), tensors = inputs / (2 + states);
    if (inputs != 2 + tensors * (2 + states))
      throw CompileError("needs two numbers, and {} inputs for each tensor", 2 + states);
    Values results(tensors * (1 + states));
    for (size_t i = 0; i < tensors; ++i) {
      const Value x = c[2 + i];
      Step step{build::convert(c[0], x.dtype()),
                build::convert(c[1], x.dtype()),
                x,
                x * c.real("norm_coefficient", 0) + c[2 + tensors + i],
                {}};
      for (size_t j = 0; j < states; ++j) step.state.push_back(c[2 + (2 + j) * tensors + i]);
      const Values updated = update(c, step);
      for (size_t j = 0; j <= states; ++j) results[j * tensors + i] = updated[j];
    }
    return results;
  };
}

Value is_first(const Step& s) { return ops::less(s.count, like(s.x, 1)); }

Values adagrad(C c, const Step& s) {
  const Value squares = s.state[0] + s.gradient * s.gradient;
  const Value rate = s.rate / (s.count * c.real("decay_factor", 0) + 1);
  return {s.x - rate * s.gradient / (apply(Op::Sqrt, squares) + c.real("epsilon", 1e-6)), squares};
}

Values adam(C c, const Step& s) {
  const double alpha = c.real("alpha", 0.9), beta = c.real("beta", 0.999);
  const Value mean = s.state[0] * alpha + s.gradient * (1 - alpha);
  const Value squares = s.state[1] * beta + s.gradient * s.gradient * (1 - beta);
  const auto share = [&](double decay) {
    return like(s.x, 1) - ops::power(like(s.x, decay), s.count);
  };
  const Value rate =
      ops::where(is_first(s), s.rate, s.rate * apply(Op::Sqrt, share(beta)) / share(alpha));
  const Value x = s.x - rate * mean / (apply(Op::Sqrt, squares) + c.real("epsilon", 1e-6));
  return {x * (1 - c.real("norm_coefficient_post", 0)), mean, squares};
}

Values momentum(C c, const Step& s) {
  const double alpha = c.real("alpha", 0);
  const Value speed =
      s.state[0] * alpha + ops::where(is_first(s), s.gradient, s.gradient * c.real("beta", 0));
  const bool looks_ahead = c.choice("mode", {"standard", "nesterov"}) == "nesterov";
  return {s.x - s.rate * (looks_ahead ? s.gradient + speed * alpha : speed), speed};
}

}  // namespace

Table training_operators() {
  return {
      {"NegativeLogLikelihoodLoss", [](C c) { return likelihood_loss(c, wide_scores(c)); }},
      {"SoftmaxCrossEntropyLoss", cross_entropy},
      {"ai.onnx.preview.training.Adagrad", optimizer(1, adagrad)},
      {"ai.onnx.preview.training.Adam", optimizer(2, adam)},
      {"ai.onnx.preview.training.Momentum", optimizer(1, momentum)},
  };
}

}  // namespace supple::onnx
