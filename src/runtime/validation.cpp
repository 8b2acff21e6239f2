#include "runtime/validation.h"

#include "base/dtype.h"
#include "base/error.h"
#include "base/host_function.h"
#include "base/size_op.h"

namespace supple::runtime {

void validate(const format::VariantT& plan, const std::vector<Bytes>& blobs) {
  const auto below = [](int64_t value, size_t limit, std::string_view what) {
    if (value < 0 || std::cmp_greater_equal(value, limit)) {
      throw Error("the plan names {} {}, which this version of Supple does not have", what, value);
    }
  };
  const auto in_registers = [&](int32_t number) {
    below(number, plan.registers.size(), "register");
  };
  below(plan.code, blobs.size(), "blob");
  below(plan.state_inputs, plan.inputs.size() + 1, "input");
  below(plan.stages, (2 * plan.instructions.size()) + 2, "stage");
  for (const auto& input : plan.inputs) below(input->dtype, kDTypes.size(), "element type");
  for (const auto& output : plan.outputs) {
    below(output->dtype, kDTypes.size(), "element type");
    below(int64_t{output->updates_input} + 1, plan.inputs.size() + 1, "input");
    std::ranges::for_each(output->shape, in_registers);
  }
  for (const auto& check : plan.checks) std::ranges::for_each(check->values, in_registers);
  for (const auto& launch : plan.launches) {
    below(static_cast<int64_t>(launch->routine), static_cast<size_t>(format::Routine::MAX) + 1,
          "routine");
    if (launch->routine == format::Routine::Kernel) {
      below(static_cast<int64_t>(launch->entry), blobs[plan.code].size(), "entry point");
    } else if ((launch->routine < format::Routine::Sort) != (plan.target == "cuda")) {
      throw Error("the plan names a routine of another device");
    }
    std::ranges::for_each(launch->arguments, in_registers);
    std::ranges::for_each(
        std::array{launch->tasks, launch->work, launch->scratch_bytes, launch->block_size},
        in_registers);
  }
  for (const format::Instruction& i : plan.instructions) {
    using enum format::Opcode;
    below(static_cast<int64_t>(i.opcode()), static_cast<size_t>(MAX) + 1, "opcode");
    in_registers(i.a());
    switch (i.opcode()) {
      case Compute:
        below(i.size_op(), kSizeOpCount, "size operation");
        std::ranges::for_each(std::array{i.b(), i.c(), i.d()}, in_registers);
        break;
      case Check: below(i.b(), plan.checks.size(), "check"); break;
      case InputSize:
        below(i.b(), plan.inputs.size(), "input");
        below(i.c(), std::max(plan.inputs[i.b()]->rank, 0), "dimension");
        break;
      case InputData: below(i.b(), plan.inputs.size(), "input"); break;
      case WeightData: below(i.b(), blobs.size(), "blob"); break;
      case HostFunction: below(i.b(), kHostFunctionCount, "library function"); break;
      case Extend:
      case Reserve:
        below(i.b(), plan.stages, "stage");
        in_registers(i.c());
        break;
      case Allocate: below(i.b(), plan.outputs.size(), "output"); break;
      case Launch: below(i.b(), plan.launches.size(), "launch"); break;
      case Read: in_registers(i.b()); break;
      case SeedData: break;
      case Jump: below(i.b(), plan.instructions.size() + 1, "instruction"); break;
      case Exchange:
        for (const int32_t stage : {i.b(), i.c()}) below(stage, plan.stages, "stage");
        break;
    }
  }
}

}  // namespace supple::runtime
