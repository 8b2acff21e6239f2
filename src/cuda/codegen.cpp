#include "cuda/codegen.h"

#include "cuda/frame.h"
#include "kernel/unit.h"

namespace supple::cuda {
namespace {

using codegen::Launch;

/// The arguments are in the order that `module.fbs` gives for each routine.
Launch library_launch(const Kernel& kernel, const LibraryCall& form) {
  const Value result = kernel.anchor, x = result.operand(0), w = result.operand(1);
  Launch launch{.arguments = {form.operands[0], form.operands[1], codegen::Destination()},
                .tasks = ne(result.count(), 0)};
  const auto add = [&](const Sizes& sizes) {
    launch.arguments.insert(launch.arguments.end(), sizes.begin(), sizes.end());
  };
  if (result.is(Op::MatMul)) {
    launch.routine = format::Routine::MatMul;
    launch.method = "cuBLASLt";
    const size_t batch_rank = w.rank() - 2;
    add({product(part_of(x.shape(), 0, batch_rank)),
         product(part_of(x.shape(), batch_rank, x.rank() - 1)), w.size(-1), w.size(-2)});
    return launch;
  }
  launch.routine = format::Routine::Convolution;
  launch.method = "cuDNN";
  add({x.size(0), x.size(-1), w.size(0), floor_div(x.size(-1), w.size(-1))});
  for (int i = 0; i < x.rank() - 2; ++i) {
    const auto given = [&](int slot) { return result->attributes[slot][i]; };
    add({x.size(i + 1), result.size(i + 1), w.size(i + 1), given(attribute::kBefore),
         given(attribute::kStrides), given(attribute::kDilations)});
  }
  return launch;
}

}  // namespace

codegen::Program generate(const std::vector<const Kernel*>& kernels, const Target& target) {
  kernel::Unit unit(target.triple, target.cpu);
  codegen::Program program{{}, std::vector<std::vector<Launch>>(kernels.size())};
  std::vector<kernel::Function> functions;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const Kernel& kernel = *kernels[i];
    if (const auto* call = std::get_if<LibraryCall>(&kernel.form);
        call != nullptr && has(kernel.anchor->op, kContraction)) {
      program.launches[i].push_back(library_launch(kernel, *call));
      continue;
    }
    functions.push_back(
        unit.define(std::vector(kMaxArguments, kernel::Parameter::Integer), [&](Builder& builder) {
          Frame frame(builder, kernel);
          std::visit(
              [&](const auto& form) {
                if constexpr (requires { emit(frame, form); }) {
                  emit(frame, form);
                } else {
                  const auto& location = kernel.anchor->location;
                  throw CompileError("{}: {} is not supported on CUDA", location ? *location : "",
                                     info(kernel.anchor->op).name);
                }
              },
              kernel.form);
          program.launches[i].push_back(std::move(frame.launch));
        }));
  }
  const kernel::Code code = unit.compile(functions);
  program.code = code.image;
  program.set_entries(code.entries);
  return program;
}

}  // namespace supple::cuda
