#include "recorder/recorder.h"

#include <algorithm>
#include "frontend/aten/dispatch.h"

#include "graph/text.h"

namespace supple {

using aten::Number;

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
  const Value value =
      at("", [&] { return build::constant(graph_, dtype, shape, std::move(data)); });
  return held_.emplace_back(value, aten::Tensor::held(value, strides)).second;
}

aten::Tensor Recorder::add_state(const std::string& name, DType dtype,
                                 const std::vector<int64_t>& shape) {
  ++graph_.state_inputs;
  return add_input(name, dtype, shape, std::vector<std::string>(shape.size()));
}

std::vector<int> Recorder::written_held() const {
  std::vector<int> numbers;
  for (int i = 0; i < std::ssize(held_); ++i) {
    if (held_[i].second.read() != held_[i].first) numbers.push_back(i);
  }
  return numbers;
}

aten::Argument Recorder::call(const std::string& op, const aten::Arguments& arguments,
                              const std::string& line) {
  return at(fmt::format("aten.{} at {}", op, line), [&] {
    if (regions_.empty()) return aten::dispatch(graph_, op, arguments);
    aten::Arguments here;
    for (const auto& [name, argument] : arguments) here[name] = imported(argument);
    return aten::dispatch(*current_, op, here);
  });
}

bool Recorder::branch(Size condition, const std::string& line) {
  if (const std::optional<bool> known = decide(condition)) return *known;
  // The graph itself never learns from a branch, so that both sides of one can be compared.
  Facts path = graph_.facts();
  for (const TakenBranch& taken : branches_) path.learn(taken.holds);
  if (const std::optional<bool> implied = path.decide(condition)) return *implied;

  condition = graph_.simplify(condition);
  const std::string question = to_string(condition);
  const auto forced = forced_.find(question);
  const std::optional<int64_t> value =
      forced != forced_.end() ? std::optional<int64_t>(forced->second)
                              : at(line, [&] { return graph_.observed_value(condition); });
  if (!value)
    throw CompileError("{}: Python branches on {}, which has no value here", line, question);
  const bool answer = *value != 0;
  const Size holds = answer ? condition : negate(condition);
  branches_.push_back({{question, answer}, holds, graph_.checks().size()});
  graph_.add_provisional_check({Check::Kind::Assumption, holds,
                                Message::of("the model takes another branch than for the example"),
                                line});
  return answer;
}

int64_t Recorder::pin(Size size, const std::string& line) {
  return at(line, [&] { return aten::Call::pin(*current_, size); });
}

void Recorder::require(Size condition, const std::string& message, const std::string& line) {
  const Sizes values(condition.variables().begin(), condition.variables().end());
  at(line, [&] {
    current_->require(condition, message, " (", to_string(condition), ", where ", to_string(values),
                      " = ", values, ")");
  });
}

Value Recorder::value_of(const aten::Argument& argument) {
  constexpr std::array kNumberTypes = {DType::Bool, DType::I64, DType::F64};
  if (const auto* number = argument.find<Number>())
    return number->as(*current_, kNumberTypes[static_cast<size_t>(number->kind)]);
  return current_->import(argument.as<aten::Tensor>().read());
}

void Recorder::finish(const std::vector<aten::Argument>& results) {
  at("the model's result", [&] {
    for (const aten::Argument& result : results) graph_.outputs.push_back({value_of(result), ""});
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
