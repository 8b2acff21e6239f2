#include "frontend/aten/dispatch.h"
#include "ops/activation.h"
#include "ops/recurrent.h"
#include "ops/reduction.h"
#include "ops/selection.h"
#include "ops/shape.h"

namespace supple::aten {
namespace {

using C = const Call&;
using List = Argument::List;
using Layer = std::function<ops::Recurrence(const ops::Sequence&, const ops::RecurrentWeights&,
                                            const Values&)>;

/// A packed sequence lists the active elements of [step, batch] in order.
Value active_in(Value batch_sizes, Size batch) {
  return ops::less(ops::positions(batch_sizes.graph(), {batch}, 0), ops::unsqueeze(batch_sizes, 1));
}

Value unpacked(Value data, Value batch_sizes, Size batch) {
  const Value starts = ops::cumulative(batch_sizes, 0, Op::Add) - batch_sizes;
  return build::gather(data, {ops::unsqueeze(starts, 1) + ops::positions(data.graph(), {batch}, 0)},
                       {0});
}

Value packed(Value x, Value active) {
  return build::gather(build::reshape(x, ops::merge_axes(x.shape(), 0, 2)),
                       {ops::true_positions(active)}, {0});
}

List pack(C c) {
  Value x = c.flag("batch_first") ? ops::swap_axes(c.x(), 0, 1) : c.x();
  const Value lengths = build::convert(c.tensor("lengths"), DType::I64);
  const Size batch = x.size(1), others = max(batch - 1, 0);
  c.graph.require(both(eq(lengths.size(0), batch), gt(batch, 0)), "needs one length for each of ",
                  batch, " sequences, and at least one");
  const Value rises =
      ops::less(ops::slice(lengths, 0, {0, others}), ops::slice(lengths, 0, {1, others}));
  const Size longest = ops::size_from(ops::extreme(lengths, Op::Max, {{0}}), "longest"),
             shortest = ops::size_from(ops::extreme(lengths, Op::Min, {{0}}), "shortest");
  c.graph.require(eq(ops::size_from(ops::sum(rises, {{0}}), "unsorted"), 0),
                  "the lengths must be in decreasing order");
  c.graph.require(both(gt(shortest, 0), le(longest, x.size(0))), "the lengths must be from 1 to ",
                  x.size(0), ", but are from ", shortest, " to ", longest);
  x = ops::slice(x, 0, {0, longest});
  const Value active = ops::less(ops::positions(c.graph, {longest, 1}, 0), lengths);
  // All are active in the first step, and saying so lets the batch size be read back as a size.
  const Value later =
      ops::sum(build::convert(ops::slice(active, 0, {1, longest - 1}), DType::I64), {{1}});
  return {packed(x, active), build::concat({ops::size_vector(c.graph, {batch}), later}, 0)};
}

List pad_packed(C c) {
  const Value data = c.tensor("data"), batch_sizes = c.tensor("batch_sizes");
  const Size batch = ops::size_from(ops::slice(batch_sizes, 0, {0, 1}), "batch");
  const Size total = c.size("total_length"), steps = batch_sizes.size(0);
  const Value active = active_in(batch_sizes, batch),
              filler = c["padding_value"].value(c.graph, data.dtype());
  Shape shape = active.shape();
  shape.resize(data.rank() + 1, 1);
  Sizes after(shape.size());
  after[0] = max(total - steps, 0);
  const Value x = build::pad(
      ops::where(build::reshape(active, shape), unpacked(data, batch_sizes, batch), filler), filler,
      Sizes(shape.size()), after);
  return {c.flag("batch_first") ? Tensor(x).permute(ops::swapping_axes(x.rank(), 0, 1)) : x,
          ops::sum(build::convert(active, DType::I64), {{0}})};
}

List network(C c, const Layer& run_layer) {
  Values initial, parameters;
  for (const Argument& each : c["hx"].find<List>() != nullptr ? c.list("hx") : List{c["hx"]})
    initial.push_back(each.as<Tensor>().read());
  for (const Argument& each : c.list("params")) parameters.push_back(each.as<Tensor>().read());
  const int64_t layers = c.integer("num_layers"), directions = c.flag("bidirectional") ? 2 : 1;
  const int64_t plain = c.flag("has_biases") ? 4 : 2,
                count = std::ssize(parameters) / std::max<int64_t>(layers * directions, 1);
  if (layers < 1 || count < plain || count > plain + 1)
    throw CompileError("{} parameters do not fit {} layers", parameters.size(), layers);

  const bool is_packed = c.has("data");
  const Size batch = initial[0].size(1);
  const Value active = is_packed ? active_in(c.tensor("batch_sizes"), batch) : Value();
  Value x = is_packed ? unpacked(c.tensor("data"), c.tensor("batch_sizes"), batch) : c.x();
  if (c.flag("batch_first")) x = ops::swap_axes(x, 0, 1);
  std::vector<Values> finals(initial.size());
  for (int64_t layer = 0; layer < layers; ++layer) {
    if (layer > 0) {
      x = dispatch(c.graph, "dropout", {{"input", x}, {"p", c["dropout"]}, {"train", c["train"]}})
              .as<Tensor>()
              .read();
    }
    Values outputs;
    for (int64_t number = layer * directions; number < (layer + 1) * directions; ++number) {
      const auto at = [&](int64_t i, bool exists = true) {
        return exists ? parameters[(number * count) + i] : Value();
      };
      Values state;
      for (const Value all : initial) state.push_back(Tensor(all).select(0, number).read());
      const ops::Recurrence result = run_layer(
          {x, active, number % directions == 1},
          {at(0), at(1), at(2, plain == 4), at(3, plain == 4), at(plain, count > plain)}, state);
      outputs.push_back(result.outputs);
      for (size_t i = 0; i < finals.size(); ++i)
        finals[i].push_back(ops::unsqueeze(result.state[i], 0));
    }
    x = build::concat(outputs, 2);
  }
  List results = {is_packed               ? packed(x, active)
                  : c.flag("batch_first") ? Tensor(x).permute({1, 0, 2})
                                          : x};
  for (const Values& parts : finals) results.emplace_back(build::concat(parts, 0));
  return results;
}

auto rnn(Value (*activation)(Value)) {
  return [activation](C c) {
    return network(c, [&](const auto& sequence, const auto& weights, const Values& state) {
      return ops::rnn(sequence, weights, state[0], activation);
    });
  };
}

List gru(C c) {
  return network(c, [](const auto& sequence, const auto& weights, const Values& state) {
    return ops::gru(sequence, weights, state[0]);
  });
}

List lstm(C c) {
  if (c.list("hx").size() != 2) throw CompileError("needs two states");
  return network(c, [](const auto& sequence, const auto& weights, const Values& state) {
    return ops::lstm(sequence, weights, state[0], state[1]);
  });
}

}  // namespace

Table recurrent_operators() {
  return {
      {"_pack_padded_sequence", pack},
      {"_pad_packed_sequence", pad_packed},
      {"gru", gru},
      {"lstm", lstm},
      {"rnn_relu", rnn(ops::relu)},
      {"rnn_tanh", rnn([](Value x) { return ops::apply(Op::Tanh, x); })},
  };
}

}  // namespace supple::aten
