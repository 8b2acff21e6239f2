#pragma once

#include "codegen/analysis.h"
#include "codegen/scope.h"

namespace supple::cuda {

using codegen::Builder;
using codegen::Pointer;
using codegen::Reg;
using codegen::Scope;
using codegen::Variable;

inline constexpr int64_t kWarpSize = 32, kMaxBlockSize = 256;
/// All GPUs pass at least 4 KB of parameters.
inline constexpr int kMaxArguments = 500;

/// A GPU kernel, whose parameters are its arguments. A task is a block of threads.
class Frame : public codegen::Frame {
 public:
  using codegen::Frame::Frame;

  /// Runs `body` in one thread for each point of `loops`.
  void for_each_point(const Sizes& loops, const std::function<void(Scope)>& body);
  /// Runs `body` in a whole block for each point of `loops`.
  void for_each_block(const Sizes& loops, Size block_size, const std::function<void(Scope)>& body);
  /// Shares [0, count) among the block's threads.
  void for_each_thread(Reg count, const std::function<void(Reg)>& body);

  /// Gives `loops` the position that is `flat` in row-major order.
  Scope at_position(Scope scope, std::span<const Size> loops, Reg flat);
  Reg thread() { return special_register("tid"); }
  /// The value that `x` has in another lane of the warp.
  Reg from_lane(Reg x, Reg lane);
  /// Every lane gets the result.
  Reg combine_warp(Op op, Reg x);

  /// The block works together on a reduction that all its threads reach.
  Reg reduce(const Scope& scope, const Term& reduction) override;
  Reg library_call(Op op, HostFunction function, Reg x, Reg y) override;

 private:
  Reg read_argument(int position) override;
  Reg special_register(std::string_view name);
  void diverging(const std::function<void()>& body);
  void accumulate_alone(Scope scope, const Term& reduction, size_t depth, const Variable& total);

  bool diverged_ = false;  // the block's threads may be at different places
};

/// The loop nest of each form of kernel.
void emit(Frame& frame, const Map& form);
void emit(Frame& frame, const Depthwise& form);
void emit(Frame& frame, const Attention& form);

}  // namespace supple::cuda
