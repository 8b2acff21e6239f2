#include "driver/plan.h"

#include <map>

#include <ranges>
#include "schedule/memory_plan.h"
#include "size/polynomial.h"

namespace supple {
namespace {

using format::Opcode;

std::string describe(const Kernel& kernel, std::string_view method) {
  std::vector<std::string_view> operations;
  for (const Value value : kernel.fused) operations.push_back(info(value->op).name);
  if (operations.empty()) operations.emplace_back("copy");
  const auto& location = (kernel.anchor ? kernel.anchor : kernel.result)->location;
  std::string input = kernel.anchor && has(kernel.anchor->op, kContraction)
                          ? " of " + to_string(kernel.anchor.operand(1).shape())
                          : "";
  if (!method.empty()) input += fmt::format(" by {}", method);
  return fmt::format("{} = {}{}{}", type_text(kernel.result.dtype(), kernel.result.shape()),
                     fmt::join(operations, ", "), input,
                     location && !location->empty() ? ", from " + *location : "");
}

class PlanWriter {
 public:
  PlanWriter(const Graph& graph, const std::vector<Step>& steps, bool may_borrow)
      : graph_(graph),
        memory_(plan_memory(steps)),
        may_borrow_(may_borrow),
        checked_(graph.checks().size()) {
    size(0);  // Unused operands name register 0.
  }

  Compiled write(const std::vector<Step>& steps, const codegen::Program& program) {
    plan_.code = 0;
    blobs_.push_back(program.code);
    plan_.stages = static_cast<int32_t>(memory_.stage_bytes.size());
    plan_.outputs.resize(graph_.outputs.size());
    bind_inputs();
    for (size_t i = 0; i < steps.size(); ++i) {
      if (steps[i].kernel) {
        const Kernel& kernel = *steps[i].kernel;
        const int32_t destination = steps[i].output >= 0
                                        ? allocate_output(steps[i].output, kernel.result)
                                        : address(kernel.result);
        for (const codegen::Launch& each : program.launches[i]) launch(kernel, destination, each);
      } else {
        const Value read = steps[i].read_size;
        bind(read->attributes[attribute::kDeclared][0],
             emit(Opcode::Read, address(storage_of(read.operand(0)))));
        run_ready_checks();
      }
    }
    if (std::ranges::count(checked_, false) > 0)
      throw CompileError("a check uses a size that nothing binds");
    plan_.memory_summary =
        fmt::format("{} temporaries share {} slots", memory_.places.size(), memory_.slots);
    return {std::move(plan_), std::move(blobs_)};
  }

 private:
  int32_t new_register(int64_t value = 0) {
    plan_.registers.push_back(value);
    return static_cast<int32_t>(plan_.registers.size() - 1);
  }

  int32_t emit(Opcode opcode, int64_t b, int64_t c = 0) {
    const int32_t result = new_register();
    plan_.instructions.emplace_back(opcode, 0, result, static_cast<int32_t>(b),
                                    static_cast<int32_t>(c), 0);
    return result;
  }

  int32_t compute(SizeOp op, int32_t b, int32_t c = 0, int32_t d = 0) {
    const auto [entry, is_new] = computed_.try_emplace({op, b, c, d});
    if (is_new)
      plan_.instructions.emplace_back(Opcode::Compute, static_cast<uint8_t>(op),
                                      entry->second = new_register(), b, c, d);
    return entry->second;
  }

  void bind(Size symbol, int32_t source) { symbols_[symbol.name()] = source; }

  int32_t size(Size value) {
    if (const auto found = sizes_.find(value); found != sizes_.end()) return found->second;
    const int32_t result = evaluate(value);
    return sizes_[value] = result;
  }

  int32_t evaluate(Size value) {
    if (value.is_constant()) return new_register(value.value());
    if (value.kind() == Size::Kind::Apply) {
      std::array<int32_t, 3> x{};
      for (size_t i = 0; i < value.operands().size(); ++i) x[i] = size(value.operands()[i]);
      return compute(value.op(), x[0], x[1], x[2]);
    }
    if (value.kind() != Size::Kind::Polynomial) {
      const auto found = symbols_.find(value.name());
      if (found == symbols_.end())
        throw CompileError("the size {} is used before it has a value", value.name());
      return found->second;
    }
    std::optional<int32_t> sum;
    for (const Monomial& term : terms_of(value)) {
      std::optional<int32_t> product;
      for (const Size atom : term.atoms)
        product = product ? compute(SizeOp::Mul, *product, size(atom)) : size(atom);
      const int32_t coefficient = size(term.coefficient);
      const int32_t scaled = !product                ? coefficient
                             : term.coefficient == 1 ? *product
                                                     : compute(SizeOp::Mul, *product, coefficient);
      sum = sum ? compute(SizeOp::Add, *sum, scaled) : scaled;
    }
    return sum.value_or(0);
  }

  void bind_inputs() {
    for (const Value input : graph_.inputs()) {
      const int64_t position = std::ssize(plan_.inputs);
      auto& entry = plan_.inputs.emplace_back(std::make_unique<format::InputT>());
      entry->name = input->name;
      entry->dtype = static_cast<uint8_t>(input.dtype());
      entry->rank = input.rank();
      for (int axis = 0; axis < input.rank(); ++axis) {
        const Size declared = input->attributes[attribute::kDeclared][axis];
        const Size actual = declared.is_constant()
                                ? Size::symbol(fmt::format("{}.shape[{}]", input->name, axis))
                                : declared;
        sizes_.erase(actual);
        bind(actual, emit(Opcode::InputSize, position, axis));
        if (!declared.is_constant()) continue;
        const Message message = Message::of("dimension ", Size(axis), " must have size ", declared,
                                            ", but has size ", actual);
        const int32_t holds =
            compute(SizeOp::IsZero, compute(SizeOp::Add, size(actual), size(-declared)));
        check({Check::Kind::Requirement, eq(actual, declared), message,
               fmt::format("input '{}'", input->name)},
              holds, false);
      }
    }
    run_ready_checks();
  }

  void check(const Check& check, int32_t holds, bool follows_assumption) {
    auto entry = std::make_unique<format::CheckT>();
    entry->is_assumption = check.kind == Check::Kind::Assumption || follows_assumption;
    entry->condition = to_string(check.condition);
    entry->location = check.location;
    entry->texts = check.message.texts();
    for (const Size value : check.message.sizes()) entry->values.push_back(size(value));
    plan_.instructions.emplace_back(Opcode::Check, 0, holds,
                                    static_cast<int32_t>(plan_.checks.size()), 0, 0);
    plan_.checks.push_back(std::move(entry));
  }

  /// Each check runs as soon as its sizes have values, and so before any kernel that uses them.
  void run_ready_checks() {
    const auto is_bound = [&](Size value) {
      return std::ranges::all_of(value.variables(),
                                 [&](Size symbol) { return symbols_.contains(symbol.name()); });
    };
    bool assumption_waits = false;
    for (size_t i = 0; i < checked_.size(); ++i) {
      if (checked_[i]) continue;
      Check next = graph_.checks()[i];
      if (!is_bound(next.condition)) {
        assumption_waits |= next.kind == Check::Kind::Assumption;
        continue;
      }
      // A size in the message that is not known yet is shown as an expression.
      if (!std::ranges::all_of(next.message.sizes(), is_bound))
        next.message = Message::of(next.message.render({}));
      // A requirement that overtakes an assumption may belong to a path that is not taken.
      check(next, size(next.condition), assumption_waits);
      checked_[i] = true;
    }
  }

  int32_t address(Value stored) {
    const auto [entry, is_new] = addresses_.try_emplace(stored->id);
    if (!is_new) return entry->second;
    if (stored.is(Op::Input))
      return entry->second = emit(Opcode::InputData, std::ranges::find(graph_.inputs(), stored) -
                                                         graph_.inputs().begin());
    if (stored.is(Op::Seed)) return entry->second = emit(Opcode::SeedData, 0);
    if (stored.is(Op::Constant))
      return entry->second = emit(Opcode::WeightData, blob(*stored->data));
    const MemoryPlan::Place& place = memory_.places.at(stored->id);
    const auto [stage, is_first] = stages_.try_emplace(place.stage);
    if (is_first)
      stage->second = emit(Opcode::Reserve, place.stage, size(memory_.stage_bytes[place.stage]));
    return entry->second = compute(SizeOp::Add, stage->second, size(place.offset));
  }

  int64_t blob(const Data& data) {
    const auto [entry, is_new] = blob_numbers_.try_emplace(&data, blobs_.size());
    const Bytes& bytes = data.bytes();
    if (is_new)
      blobs_.push_back(data.borrowed() && !may_borrow_ ? Bytes::copy_of(bytes.data(), bytes.size())
                                                       : bytes);
    return entry->second;
  }

  int32_t allocate_output(int position, Value result) {
    const Output& output = graph_.outputs[position];
    auto& entry = plan_.outputs[position] = std::make_unique<format::OutputT>();
    entry->name = output.name;
    entry->dtype = static_cast<uint8_t>(output.value.dtype());
    entry->updates_input = output.updates_input;
    for (const Size extent : output.value.shape()) entry->shape.push_back(size(extent));
    const int32_t destination = emit(Opcode::Allocate, position);
    if (!is_given(result->op)) addresses_.try_emplace(result->id, destination);
    return destination;
  }

  void launch(const Kernel& kernel, int32_t destination, const codegen::Launch& launch) {
    auto entry = std::make_unique<format::LaunchT>();
    entry->routine = launch.routine;
    entry->entry = launch.entry;
    for (const codegen::Argument& argument : launch.arguments) {
      if (const auto* value = std::get_if<Size>(&argument)) {
        entry->arguments.push_back(size(*value));
      } else if (const auto* stored = std::get_if<Value>(&argument)) {
        entry->arguments.push_back(address(*stored));
      } else if (const auto* function = std::get_if<HostFunction>(&argument)) {
        entry->arguments.push_back(emit(Opcode::HostFunction, static_cast<int64_t>(*function)));
      } else {
        entry->arguments.push_back(destination);
      }
    }
    entry->tasks = size(launch.tasks);
    entry->work = size(launch.work);
    entry->scratch_bytes = size(launch.scratch_bytes);
    entry->block_size = size(launch.block_size);
    entry->description = describe(kernel, launch.method);
    plan_.instructions.emplace_back(Opcode::Launch, 0, 0,
                                    static_cast<int32_t>(plan_.launches.size()), 0, 0);
    plan_.launches.push_back(std::move(entry));
  }

  const Graph& graph_;
  MemoryPlan memory_;
  bool may_borrow_;
  format::VariantT plan_;
  std::vector<Bytes> blobs_;
  std::vector<bool> checked_;
  std::unordered_map<const Data*, int64_t> blob_numbers_;
  // The registers that hold things.
  std::unordered_map<std::string, int32_t> symbols_;
  SizeMap<int32_t> sizes_;
  std::map<std::tuple<SizeOp, int32_t, int32_t, int32_t>, int32_t> computed_;
  std::unordered_map<int, int32_t> addresses_, stages_;
};

}  // namespace

Compiled write_plan(const Graph& graph, const std::vector<Step>& steps,
                    const codegen::Program& program, bool may_borrow) {
  return PlanWriter(graph, steps, may_borrow).write(steps, program);
}

std::string signature_of(const Graph& graph) {
  std::vector<std::string> inputs, outputs;
  for (const Value input :
       graph.inputs() | std::views::take(std::ssize(graph.inputs()) - graph.state_inputs))
    inputs.push_back(input->name + ": " + type_text(input.dtype(), input.shape()));
  for (const Output& output : graph.outputs) {
    if (output.updates_input < 0)
      outputs.push_back(type_text(output.value.dtype(), output.value.shape()));
  }
  std::vector<std::string> pins;
  for (const Check& check : graph.checks()) {
    const Size condition = check.condition;
    if (check.kind == Check::Kind::Assumption && condition.is(SizeOp::IsZero) &&
        condition.variables().size() == 1 &&
        graph.simplify(condition.variables()[0]).is_constant()) {
      const Size symbol = condition.variables()[0];
      pins.push_back(fmt::format("{} is pinned to {} by {}", symbol.name(),
                                 to_string(graph.simplify(symbol)), check.location));
    }
  }
  return fmt::format(
      "({}) -> {}{}{}", fmt::join(inputs, ", "),
      outputs.size() == 1 ? outputs[0] : fmt::format("({})", fmt::join(outputs, ", ")),
      pins.empty() ? "" : "  # ", fmt::join(pins, "; "));
}

}  // namespace supple
