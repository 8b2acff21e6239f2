#include "cpu/kernels.h"

namespace supple::cpu {

codegen::Launch routine_launch(const Kernel& kernel, const LibraryCall& form) {
  const Value result = kernel.anchor, x = result.operand(0);
  codegen::Launch launch{.arguments = {form.operands.begin(), form.operands.end()},
                         .tasks = ne(result.count(), 0)};
  launch.arguments.emplace_back(codegen::Destination());
  const auto with = [&](format::Routine routine, const Sizes& sizes) {
    launch.routine = routine;
    launch.arguments.insert(launch.arguments.end(), sizes.begin(), sizes.end());
    return launch;
  };
  const int64_t width = byte_width(x.dtype());
  switch (result->op) {
    case Op::Sort:
      return with(format::Routine::Sort, {x.size(0), x.size(1), result.size(1), width});
    case Op::Suppress: return with(format::Routine::Suppress, {x.size(1), width});
    case Op::Fourier:
      return with(format::Routine::Fourier, {x.size(0), (result.rank() == 2 ? result : x).size(1),
                                             result->integer(attribute::kKind), width});
    default: throw InternalError("a contraction was not packed");
  }
}

}  // namespace supple::cpu
