#include "driver/plan.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "base/error.h"
#include "driver/assembler.h"
#include "schedule/memory_plan.h"

namespace supple {
namespace {

using namespace attribute;
using format::Opcode;
using Register = Assembler::Register;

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

/// What a graph and all its regions write to.
struct Draft {
  Draft(const codegen::Program& program, bool may_borrow)
      : launches(program.launches.begin()), may_borrow(may_borrow), blobs({program.code}) {}

  int64_t blob(const Data& data) {
    const auto [entry, is_new] = blob_numbers.try_emplace(&data, blobs.size());
    const Bytes& bytes = data.bytes();
    if (is_new)
      blobs.push_back(data.borrowed() && !may_borrow ? Bytes::copy_of(bytes.data(), bytes.size())
                                                     : bytes);
    return entry->second;
  }

  std::vector<std::vector<codegen::Launch>>::const_iterator launches;  // of the next kernel
  bool may_borrow;
  format::VariantT plan;
  Assembler code{plan};
  std::vector<Bytes> blobs;
  std::unordered_map<const Data*, int64_t> blob_numbers;
  size_t temporaries = 0, slots = 0;
};

/// The registers that describe a tensor.
struct Placed {
  Register address = Assembler::kZero;
  std::vector<Register> sizes;
};

/// Writes the steps of one graph or region.
class GraphWriter {
 public:
  /// Gives the address that an output is to be written to.
  using Allocate = std::function<Register(int position, Value output)>;

  GraphWriter(Draft& draft, const Graph& graph, const std::vector<Step>& steps)
      : draft_(draft),
        plan_(draft.plan),
        code_(draft.code),
        graph_(graph),
        steps_(steps),
        memory_(plan_memory(steps)),
        first_stage_(plan_.stages),
        checked_(graph.checks().size()) {
    plan_.stages += static_cast<int32_t>(memory_.stage_bytes.size());
    draft.temporaries += memory_.places.size();
    draft.slots += memory_.slots;
  }

  void write_whole() {
    plan_.outputs.resize(graph_.outputs.size());
    bind_arguments();
    write_steps([&](int position, Value /*output*/) { return allocate_output(position); });
  }

 private:
  void write_steps(const Allocate& allocate) {
    run_ready_checks();
    for (const Step& step : steps_) {
      if (step.kernel) {
        const Value result = step.kernel->result;
        const Register destination = step.output < 0
                                         ? address(result)
                                         : allocate(step.output, graph_.outputs[step.output].value);
        if (!is_given(result->op)) addresses_.try_emplace(result->id, destination);
        for (const codegen::Launch& each : *draft_.launches++)
          launch(*step.kernel, destination, each);
        continue;
      }
      const Value node = step.node;
      if (node.is(Op::If)) write_branch(step);
      if (node.is(Op::Loop)) write_loop(step);
      if (node.is(Op::Result))
        bind(node, results_.at(node.operand(0)->id)[node->integer(kPosition)]);
      if (node.is(Op::ReadSize))
        code_.bind(node->attributes[kDeclared][0],
                   code_.emit(Opcode::Read, address(storage_of(node.operand(0)))));
      run_ready_checks();
    }
    if (std::ranges::count(checked_, false) > 0)
      throw CompileError("a check uses a size that nothing binds");
  }

  void bind_arguments() {
    for (const Value input : graph_.inputs()) {
      const int64_t position = std::ssize(plan_.inputs);
      auto& entry = plan_.inputs.emplace_back(std::make_unique<format::InputT>());
      entry->name = input->name;
      entry->dtype = static_cast<uint8_t>(input.dtype());
      entry->rank = input.rank();
      for (int axis = 0; axis < input.rank(); ++axis) {
        const Size declared = input->attributes[kDeclared][axis];
        const Size actual = declared.is_constant()
                                ? Size::symbol(fmt::format("{}.shape[{}]", input->name, axis))
                                : declared;
        code_.bind(actual, code_.emit(Opcode::InputSize, position, axis));
        if (!declared.is_constant()) continue;
        const Message message = Message::of("dimension ", Size(axis), " must have size ", declared,
                                            ", but has size ", actual);
        const Register holds = code_.compute(
            SizeOp::IsZero, code_.compute(SizeOp::Add, code_.size(actual), code_.size(-declared)));
        code_.check({Check::Kind::Requirement, eq(actual, declared), message,
                     fmt::format("input '{}'", input->name)},
                    holds, false);
      }
    }
  }

  /// For a region's input, or a Result.
  void bind(Value value, const Placed& placed) {
    addresses_[value->id] = placed.address;
    for (int axis = 0; axis < value.rank(); ++axis) {
      const Size declared = value->attributes[kDeclared][axis];
      if (!code_.is_bound(declared)) code_.bind(declared, placed.sizes[axis]);
    }
  }

  /// Each check runs as soon as its sizes have values, and so before any kernel that uses them.
  void run_ready_checks() {
    const auto is_bound = [&](Size size) { return code_.is_bound(size); };
    bool assumption_waits = false;
    for (size_t i = 0; i < checked_.size(); ++i) {
      if (checked_[i]) continue;
      const bool is_assumption = graph_.checks()[i].kind == Check::Kind::Assumption;
      if (!is_bound(graph_.checks()[i].condition)) {
        assumption_waits |= is_assumption;
        continue;
      }
      Check next = graph_.checks()[i];
      // A size in the message that is not known yet is shown as an expression.
      if (!std::ranges::all_of(next.message.sizes(), is_bound))
        next.message = Message::of(next.message.render({}));
      // A requirement that overtakes an assumption may belong to a path that is not taken.
      code_.check(next, code_.size(next.condition), is_assumption || assumption_waits);
      checked_[i] = true;
    }
  }

  Register address(Value stored) {
    const auto [entry, is_new] = addresses_.try_emplace(stored->id);
    if (!is_new) return entry->second;
    const Values& inputs = graph_.inputs();
    if (stored.is(Op::Input))
      return entry->second =
                 code_.emit(Opcode::InputData, std::ranges::find(inputs, stored) - inputs.begin());
    if (stored.is(Op::Seed)) return entry->second = code_.emit(Opcode::SeedData, 0);
    if (stored.is(Op::Constant))
      return entry->second = code_.emit(Opcode::WeightData, draft_.blob(*stored->data));
    const MemoryPlan::Place& place = memory_.places.at(stored->id);
    const auto [stage, is_first] = stages_.try_emplace(place.stage);
    if (is_first)
      stage->second = reserve(first_stage_ + place.stage, memory_.stage_bytes[place.stage]);
    return entry->second = code_.compute(SizeOp::Add, stage->second, code_.size(place.offset));
  }

  Register reserve(int32_t stage, Size bytes) {
    return code_.emit(Opcode::Reserve, stage, code_.size(bytes));
  }
  int32_t new_stages(size_t count) {
    return std::exchange(plan_.stages, plan_.stages + static_cast<int32_t>(count));
  }
  static Size bytes_of(Value value) { return value.count() * byte_width(value.dtype()); }

  Placed place(Register address, const Shape& shape) {
    Placed placed{address, {}};
    for (const Size size : shape) placed.sizes.push_back(code_.size(size));
    return placed;
  }

  Placed copy(Placed placed) {
    placed.address = code_.copy(placed.address);
    for (Register& size : placed.sizes) size = code_.copy(size);
    return placed;
  }

  void assign(const Placed& to, const Placed& from) {
    code_.assign(to.address, from.address);
    for (size_t i = 0; i < to.sizes.size(); ++i) code_.assign(to.sizes[i], from.sizes[i]);
  }

  std::vector<Placed> place_operands(Value control) {
    std::vector<Placed> operands;
    operands.reserve(control->operands.size());
    for (const Value operand : control->operands)
      operands.push_back(place(address(storage_of(operand)), operand.shape()));
    return operands;
  }

  /// Returns where its outputs are.
  std::vector<Placed> write_region(const Step& step, size_t number, std::span<const Placed> inputs,
                                   const Allocate& allocate) {
    const Graph& region = *step.node->regions[number];
    GraphWriter writer(draft_, region, step.regions[number]);
    for (size_t i = 0; i < region.inputs().size(); ++i) writer.bind(region.inputs()[i], inputs[i]);
    std::vector<Placed> outputs(region.outputs.size());
    writer.write_steps([&](int position, Value output) {
      return (outputs[position] = place(allocate(position, output), output.shape())).address;
    });
    return outputs;
  }

  /// Each result has a stage of its own.
  void write_branch(const Step& step) {
    const std::vector<Placed> operands = place_operands(step.node);
    const Graph& then = *step.node->regions[0];
    std::vector<Placed>& results = results_[step.node->id];
    for (const Output& output : then.outputs)
      results.push_back(copy(place(Assembler::kZero, Shape(output.value.rank()))));
    const int32_t stages = new_stages(results.size());
    const auto write_side = [&](size_t side, size_t first_operand) {
      const Assembler::Known before = code_.known;
      const std::vector<Placed> outputs = write_region(
          step, side, std::span(operands).subspan(first_operand),
          [&](int position, Value output) { return reserve(stages + position, bytes_of(output)); });
      for (size_t i = 0; i < results.size(); ++i) assign(results[i], outputs[i]);
      code_.known = before;
    };
    const size_t to_otherwise = code_.jump_unless(code_.size(step.node->attributes[kCondition][0]));
    write_side(0, 0);
    const size_t to_end = code_.jump_unless(Assembler::kZero);
    code_.land(to_otherwise);
    write_side(1, then.inputs().size());
    code_.land(to_end);
  }

  /// Makes room for this trip's value, whose shape must be that of the trips before.
  void extend_stack(const Placed& stack, int32_t stage, const Node& loop, Value value) {
    const Size counter = loop.attributes[kCounter][0], before = Size::symbol("stacked.size");
    for (int axis = 0; axis < value.rank(); ++axis) {
      const Assembler::Known known = code_.known;
      code_.bind(before, stack.sizes[axis + 1]);
      const Check same{
          Check::Kind::Requirement, either(eq(counter, 0), eq(value.size(axis), before)),
          Message::of("cannot stack values of size ", before, " and ", value.size(axis)),
          loop.location ? *loop.location : ""};
      code_.check(same, code_.size(same.condition), false);
      code_.assign(stack.sizes[axis + 1], code_.size(value.size(axis)));
      code_.known = known;
    }
    const Register bytes = code_.size((counter + 1) * bytes_of(value));
    code_.assign(stack.address, code_.emit(Opcode::Extend, stage, bytes));
  }

  /// A carried value has two stages: a trip reads one and writes the other, and then they swap.
  void write_loop(const Step& step) {
    const Node& loop = *step.node;
    const Graph& body = *loop.regions[0];
    const auto carried = static_cast<int32_t>(loop.integer(kCarried));
    const Size trips = loop.attributes[kTrips][0], counter = loop.attributes[kCounter][0];
    std::vector<Placed> inputs = place_operands(step.node);
    std::vector<Placed>& results = results_[loop.id];
    const int32_t written = new_stages(body.outputs.size()), read = new_stages(carried);
    for (int32_t i = 0; i < carried; ++i) results.push_back(inputs[i] = copy(inputs[i]));
    const Register trip = code_.copy(Assembler::kZero);
    const auto has_known_size = [&](Value stacked) {
      return loop.attributes[kWhile][0] == 1 &&
             std::ranges::all_of(stacked.shape(), [&](Size size) {
               return std::ranges::none_of(size.variables(),
                                           [&](Size symbol) { return body.is_own(symbol); });
             });
    };
    for (int32_t i = carried; i < std::ssize(body.outputs); ++i) {
      const Value stacked = body.outputs[i].value;
      const Size bytes = has_known_size(stacked) ? max(trips, 0) * bytes_of(stacked) : 0;
      results.push_back(copy(place(reserve(written + i, bytes), Shape(stacked.rank()))));
      results.back().sizes.insert(results.back().sizes.begin(), trip);
    }
    const Assembler::Known before = code_.known;
    code_.bind(counter, trip);
    const size_t top = code_.here();
    const size_t if_done = code_.jump_unless(code_.size(lt(counter, trips)));
    std::vector<Placed> next = write_region(step, 0, inputs, [&](int position, Value output) {
      if (position < carried) return reserve(written + position, bytes_of(output));
      if (!has_known_size(output))
        extend_stack(results[position], written + position, loop, output);
      return code_.compute(SizeOp::Add, results[position].address,
                           code_.size(counter * bytes_of(output)));
    });
    // These may be the very registers that are about to change.
    const Register stops = code_.copy(code_.size(negate(loop.attributes[kWhile][0])));
    for (int32_t i = 0; i < carried; ++i) next[i] = copy(next[i]);
    for (int32_t i = 0; i < carried; ++i) {
      assign(inputs[i], next[i]);
      code_.emit(Opcode::Exchange, written + i, read + i);
    }
    code_.assign(trip, code_.size(counter + 1));
    code_.jump_unless(stops, top);
    code_.land(if_done);
    code_.known = before;
  }

  Register allocate_output(int position) {
    const Output& output = graph_.outputs[position];
    auto& entry = plan_.outputs[position] = std::make_unique<format::OutputT>();
    entry->name = output.name;
    entry->dtype = static_cast<uint8_t>(output.value.dtype());
    entry->updates_input = output.updates_input;
    for (const Size extent : output.value.shape()) entry->shape.push_back(code_.size(extent));
    return code_.emit(Opcode::Allocate, position);
  }

  void launch(const Kernel& kernel, Register destination, const codegen::Launch& launch) {
    auto entry = std::make_unique<format::LaunchT>();
    entry->routine = launch.routine;
    entry->entry = launch.entry;
    for (const codegen::Argument& argument : launch.arguments) {
      if (const auto* value = std::get_if<Size>(&argument)) {
        entry->arguments.push_back(code_.size(*value));
      } else if (const auto* stored = std::get_if<Value>(&argument)) {
        entry->arguments.push_back(address(*stored));
      } else if (const auto* function = std::get_if<HostFunction>(&argument)) {
        entry->arguments.push_back(
            code_.emit(Opcode::HostFunction, static_cast<int64_t>(*function)));
      } else {
        entry->arguments.push_back(destination);
      }
    }
    entry->tasks = code_.size(launch.tasks);
    entry->work = code_.size(launch.work);
    entry->scratch_bytes = code_.size(launch.scratch_bytes);
    entry->block_size = code_.size(launch.block_size);
    entry->description = describe(kernel, launch.method);
    plan_.instructions.emplace_back(Opcode::Launch, 0, 0,
                                    static_cast<int32_t>(plan_.launches.size()), 0, 0);
    plan_.launches.push_back(std::move(entry));
  }

  Draft& draft_;
  format::VariantT& plan_;
  Assembler& code_;
  const Graph& graph_;
  const std::vector<Step>& steps_;
  MemoryPlan memory_;
  int32_t first_stage_;
  std::vector<bool> checked_;
  std::unordered_map<int, Register> addresses_, stages_;
  std::unordered_map<int, std::vector<Placed>> results_;  // of each branch and loop
};

}  // namespace

Compiled write_plan(const Graph& graph, const std::vector<Step>& steps,
                    const codegen::Program& program, bool may_borrow) {
  Draft draft(program, may_borrow);
  GraphWriter(draft, graph, steps).write_whole();
  draft.plan.memory_summary =
      fmt::format("{} temporaries share {} slots", draft.temporaries, draft.slots);
  return {std::move(draft.plan), std::move(draft.blobs)};
}

}  // namespace supple
