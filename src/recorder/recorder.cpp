#include "recorder/recorder.h"

#include "frontend/aten/dispatch.h"
#include "graph/text.h"

namespace supple {

using aten::Number;

template <class Action>
auto Recorder::at(const std::string& location, Action action) {
  graph_.set_location(location);
  try {
    return action();
  } catch (const CompileError& error) {
    throw CompileError("{}: {}", location, error.what());
  }
}

aten::Tensor Recorder::add_input(const std::string& name, DType dtype,
                                 const std::vector<int64_t>& example,
                                 const std::vector<std::string>& symbol_names) {
  Sizes sizes;
  for (size_t axis = 0; axis < example.size(); ++axis) {
    const std::string& symbol = symbol_names.at(axis);
    sizes.push_back(symbol.empty() ? example[axis]
                                   : graph_.new_symbol(symbol, {0, INT64_MAX}, example[axis]));
  }
  const Value value =
      at(fmt::format("input '{}'", name), [&] { return build::input(graph_, name, dtype, sizes); });
  return inputs_.emplace_back(value, value).second;
}

Number Recorder::add_number(const std::string& name, Number example) {
  const Value scalar =
      add_input(name, example.kind == Number::Kind::Real ? DType::F64 : DType::I64, {}, {}).read();
  return {example.kind, build::read_size(scalar, name, example.value.value())};
}

aten::Tensor Recorder::add_held(DType dtype, const Shape& shape, const Sizes& strides,
                                std::shared_ptr<const Data> data) {
  return aten::Tensor::held(
      at("", [&] { return build::constant(graph_, dtype, shape, std::move(data)); }), strides);
}

aten::Argument Recorder::call(const std::string& op, const aten::Arguments& arguments,
                              const std::string& line) {
  return at(fmt::format("aten.{} at {}", op, line),
            [&] { return aten::dispatch(graph_, op, arguments); });
}

bool Recorder::branch(Size condition, const std::string& line) {
  if (const std::optional<bool> known = decide(condition)) return *known;
  // The graph itself never learns from a branch, so that both sides of one can be compared.
  Facts path = graph_.facts();
  for (const TakenBranch& taken : branches_) path.learn(taken.holds);
  if (const std::optional<bool> implied = path.decide(condition)) return *implied;

  condition = graph_.simplify(condition);
  const std::string question = to_string(condition);
  const std::optional<int64_t> example = graph_.example_value(condition);
  if (!example)
    throw CompileError("{}: Python branches on {}, which depends on data; that is not supported",
                       line, question);
  const auto forced = forced_.find(question);
  const bool answer = forced != forced_.end() ? forced->second : *example != 0;
  const Size holds = answer ? condition : negate(condition);
  branches_.push_back({{question, answer}, holds, graph_.checks().size()});
  graph_.add_provisional_check({Check::Kind::Assumption, holds,
                                Message::of("the model takes another branch than for the example"),
                                line});
  return answer;
}

int64_t Recorder::pin(Size size, const std::string& line) {
  return at(line, [&] { return aten::Call::pin(graph_, size); });
}

void Recorder::require(Size condition, const std::string& message, const std::string& line) {
  const Sizes values(condition.variables().begin(), condition.variables().end());
  at(line, [&] {
    graph_.require(condition, message, " (", to_string(condition), ", where ", to_string(values),
                   " = ", values, ")");
  });
}

void Recorder::finish(const std::vector<aten::Argument>& results) {
  at("the model's result", [&] {
    for (const aten::Argument& result : results) {
      const auto* number = result.find<Number>();
      constexpr std::array kNumberTypes = {DType::Bool, DType::I64, DType::F64};
      const DType dtype = number != nullptr ? kNumberTypes[static_cast<size_t>(number->kind)]
                                            : result.as<aten::Tensor>().dtype();
      graph_.outputs.push_back({result.value(graph_, dtype), ""});
    }
    for (int i = 0; i < std::ssize(inputs_); ++i) {
      const Value now = inputs_[i].second.read();
      if (now != inputs_[i].first) graph_.outputs.push_back({now, "", i});
    }
  });
}

std::vector<Recorder::Branch> Recorder::branches() const {
  return {branches_.begin(), branches_.end()};
}

std::string Recorder::fingerprint() const {
  std::string text =
      to_text(graph_, Detail::Meaning) + (graph_.needs_contiguous_inputs ? "contiguous\n" : "");
  for (size_t i = 0; i < graph_.checks().size(); ++i) {
    if (std::ranges::count(branches_, i, &TakenBranch::check) == 0)
      text += to_string(graph_.checks()[i].condition) + '\n';
  }
  return text;
}

void Recorder::discharge(const std::string& question) {
  const auto found = std::ranges::find(branches_, question, &TakenBranch::question);
  if (found == branches_.end()) return;
  graph_.withdraw_check(found->check);
  for (auto later = branches_.erase(found); later != branches_.end(); ++later) --later->check;
}

}  // namespace supple
