#pragma once

#include "codegen/program.h"
#include "kernel/builder.h"

namespace supple::codegen {

using kernel::Builder;
using kernel::Lanes;
using kernel::Pointer;
using kernel::Reg;
using kernel::Variable;

class Scope;

/// A kernel function being written. It collects the arguments that the code asks for, and each
/// back end adds what only it knows how to do.
class Frame {
 public:
  Frame(Builder& builder, const Kernel& kernel) : b(builder), kernel(kernel) {}
  Frame(const Frame&) = delete;
  Frame& operator=(const Frame&) = delete;
  virtual ~Frame() = default;

  /// A size with no loop index in it.
  Reg size(Size size) { return size.is_constant() ? b.integer(size.value()) : argument(size); }
  Pointer buffer(Value stored) { return b.pointer(argument(stored), stored.dtype()); }
  Pointer destination() { return b.pointer(argument(Destination()), kernel.result.dtype()); }

  virtual Reg reduce(const Scope& scope, const Term& reduction) = 0;
  /// Computes a function that `kernel/math.h` lacks.
  virtual Reg library_call(Op op, HostFunction function, Reg x, Reg y) = 0;

  Builder& b;
  const Kernel& kernel;
  Launch launch;

 protected:
  Reg argument(const Argument& argument) {
    const auto position = std::ranges::find(launch.arguments, argument) - launch.arguments.begin();
    if (position == std::ssize(arguments_)) {
      launch.arguments.push_back(argument);
      arguments_.push_back(b.at_entry([&] { return read_argument(static_cast<int>(position)); }));
    }
    return arguments_[position];
  }

  /// A kernel with nothing to write does not run, so inside one no loop's extent is zero.
  void set_tasks(Size count) { launch.tasks = select(eq(kernel.result.count(), 0), 0, count); }

 private:
  virtual Reg read_argument(int position) = 0;

  std::vector<Reg> arguments_;
};

}  // namespace supple::codegen
