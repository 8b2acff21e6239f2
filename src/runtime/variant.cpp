#include "runtime/variant.h"

#include <cmath>

#include "base/error.h"
#include "base/host_function.h"

#include "base/size_op.h"
#include "runtime/float_mode.h"
#include "runtime/validation.h"

namespace supple::runtime {
namespace {

using format::Opcode;

/// In the order of HostFunction.
constexpr std::array<double (*)(double, double), kHostFunctionCount> kHostFunctions = {
    [](double x, double) { return std::exp(x); },
    [](double x, double) { return std::expm1(x); },
    [](double x, double) { return std::log(x); },
    [](double x, double) { return std::log1p(x); },
    [](double x, double) { return std::tanh(x); },
    [](double x, double) { return std::erf(x); },
    [](double x, double) { return std::sin(x); },
    [](double x, double) { return std::cos(x); },
    [](double x, double y) { return std::pow(x, y); },
    [](double x, double y) { return std::fmod(x, y); },
};

int64_t as_register(const void* address) { return reinterpret_cast<intptr_t>(address); }

}  // namespace

/// One run of the plan.
class Variant::Call {
 public:
  Call(const Variant& variant, std::span<const TensorView> inputs, std::vector<Tensor>& outputs,
       Workspace& workspace, const RunOptions& options)
      : variant_(variant),
        plan_(variant.plan_),
        inputs_(inputs),
        outputs_(outputs),
        executor_(*workspace.executor),
        options_(options),
        r_(workspace.registers) {}

  std::optional<Refusal> run() {
    if (std::optional<Refusal> refusal = match_signature()) return refusal;
    const DefaultFloatMode float_mode;
    r_ = plan_.registers;
    outputs_.assign(plan_.outputs.size(), {});
    const std::unique_ptr<Executor, void (*)(Executor*)> ending(
        &executor_, [](Executor* executor) { executor->end(); });
    executor_.begin(variant_, inputs_, options_);
    for (size_t next = 0; next < plan_.instructions.size();) {
      const format::Instruction& i = plan_.instructions[next++];
      switch (i.opcode()) {
        case Opcode::Compute: {
          const std::optional<int64_t> value =
              apply(static_cast<SizeOp>(i.size_op()), r_[i.b()], r_[i.c()], r_[i.d()]);
          if (!value)
            return Refusal{Refusal::Kind::Requirement,
                           "a size computed from these arguments overflows 64 bits"};
          r_[i.a()] = *value;
          break;
        }
        case Opcode::Check:
          if (r_[i.a()] == 0) return failure(*plan_.checks[i.b()]);
          break;
        case Opcode::InputSize: r_[i.a()] = inputs_[i.b()].shape[i.c()]; break;
        case Opcode::InputData: r_[i.a()] = as_register(executor_.input(inputs_[i.b()])); break;
        case Opcode::WeightData: r_[i.a()] = as_register(executor_.weight(i.b())); break;
        case Opcode::HostFunction:
          r_[i.a()] = reinterpret_cast<intptr_t>(kHostFunctions[i.b()]);
          break;
        case Opcode::Reserve: r_[i.a()] = as_register(executor_.reserve(i.b(), r_[i.c()])); break;
        case Opcode::Allocate: r_[i.a()] = as_register(allocate(i.b())); break;
        case Opcode::Launch: launch(i.b()); break;
        case Opcode::Read: r_[i.a()] = executor_.read(std::bit_cast<const void*>(r_[i.b()])); break;
        case Opcode::Jump:
          if (r_[i.a()] == 0) next = i.b();
          break;
        case Opcode::Extend: r_[i.a()] = as_register(executor_.extend(i.b(), r_[i.c()])); break;
        case Opcode::Exchange: executor_.exchange(i.b(), i.c()); break;
        case Opcode::SeedData:
          r_[i.a()] = as_register(executor_.input({&seed_, DType::U64}));
          break;
      }
    }
    finish();
    return std::nullopt;
  }

 private:
  std::optional<Refusal> match_signature() const {
    const auto refuse = [&](const std::string& problem) {
      return Refusal{Refusal::Kind::Signature,
                     fmt::format("{}; the signature is {}", problem, plan_.signature)};
    };
    if (inputs_.size() != plan_.inputs.size()) {
      return refuse(fmt::format("the module takes {} inputs, but was given {}",
                                std::ssize(plan_.inputs) - plan_.state_inputs,
                                std::ssize(inputs_) - plan_.state_inputs));
    }
    for (size_t i = 0; i < inputs_.size(); ++i) {
      const format::InputT& wanted = *plan_.inputs[i];
      const TensorView& given = inputs_[i];
      if (const auto dtype = static_cast<DType>(wanted.dtype); given.dtype != dtype) {
        return refuse(fmt::format("input '{}' must be {}, but is {}", wanted.name,
                                  info(dtype).long_name, info(given.dtype).long_name));
      }
      if (std::ssize(given.shape) != wanted.rank) {
        return refuse(fmt::format("input '{}' must have rank {}, but has the shape [{}]",
                                  wanted.name, wanted.rank, fmt::join(given.shape, ", ")));
      }
      if (plan_.needs_contiguous_inputs && !given.is_contiguous()) {
        return Refusal{
            Refusal::Kind::Requirement,
            fmt::format(
                "input '{}' must be contiguous, because the model writes to a tensor that is a "
                "view or a copy according to its layout",
                wanted.name)};
      }
    }
    for (const auto& output : plan_.outputs) {
      if (output->updates_input < 0) continue;
      if (const char* problem = why_not_writable(output->updates_input)) {
        return Refusal{Refusal::Kind::Requirement,
                       fmt::format("the model writes to input '{}', but it {}",
                                   plan_.inputs[output->updates_input]->name, problem)};
      }
    }
    return std::nullopt;
  }

  const char* why_not_writable(size_t position) const {
    const TensorView& view = inputs_[position];
    if (!view.writable) return "is read-only";
    for (size_t axis = 0; axis < view.strides.size(); ++axis) {
      if (view.strides[axis] == 0 && view.shape[axis] > 1 && view.count() > 0)
        return "repeats its elements";
    }
    for (size_t other = 0; other < inputs_.size(); ++other) {
      if (other != position && may_overlap(view, inputs_[other]))
        return "shares memory with another input";
    }
    return nullptr;
  }

  Refusal failure(const format::CheckT& check) const {
    std::string message = check.location.empty() ? "" : check.location + ": ";
    for (size_t i = 0; i < check.texts.size(); ++i) {
      message +=
          check.texts[i] + (i < check.values.size() ? std::to_string(r_[check.values[i]]) : "");
    }
    if (!check.is_assumption) return {Refusal::Kind::Requirement, message};
    return {Refusal::Kind::Assumption, fmt::format("{} (it needs {})", message, check.condition)};
  }

  void* allocate(size_t position) {
    const format::OutputT& description = *plan_.outputs[position];
    Tensor& output = outputs_[position];
    output.dtype = static_cast<DType>(description.dtype);
    output.shape.reserve(description.shape.size());
    for (const int32_t size : description.shape) output.shape.push_back(r_[size]);
    output.bytes = executor_.allocate(byte_size(output.dtype, output.shape));
    return output.bytes.data();
  }

  void launch(size_t position) {
    const format::LaunchT& launch = *plan_.launches[position];
    if (r_[launch.tasks] <= 0) return;
    if (options_.launch_times == nullptr) return executor_.launch(launch, r_);
    const auto start = std::chrono::steady_clock::now();
    executor_.launch(launch, r_);
    executor_.wait();
    options_.launch_times->resize(std::max(options_.launch_times->size(), plan_.launches.size()));
    (*options_.launch_times)[position] += std::chrono::steady_clock::now() - start;
  }

  /// Last of all, so that a call that fails has changed nothing.
  void finish() {
    for (size_t i = outputs_.size(); i-- > 0;) {
      const int32_t input = plan_.outputs[i]->updates_input;
      if (input < 0) {
        executor_.deliver(outputs_[i]);
        continue;
      }
      executor_.update(inputs_[input], outputs_[i]);
      outputs_.erase(outputs_.begin() + static_cast<ptrdiff_t>(i));
    }
  }

  const Variant& variant_;
  const format::VariantT& plan_;
  std::span<const TensorView> inputs_;
  std::vector<Tensor>& outputs_;
  Executor& executor_;
  const RunOptions& options_;
  std::vector<int64_t>& r_;
  uint64_t seed_ = options_.seed.value_or(0);
};

Variant::Variant(format::VariantT plan, std::vector<Bytes> blobs)
    : plan_(std::move(plan)), blobs_(std::move(blobs)) {
  validate(plan_, blobs_);
  is_random_ =
      std::ranges::count(plan_.instructions, Opcode::SeedData, &format::Instruction::opcode) > 0;
}

std::optional<Refusal> Variant::run(std::span<const TensorView> inputs,
                                    std::vector<Tensor>& outputs, Workspace& workspace,
                                    const RunOptions& options) const {
  if (!workspace.executor)
    workspace.executor = plan_.target == "cuda" ? make_cuda_executor() : make_cpu_executor();
  try {
    return Call(*this, inputs, outputs, workspace, options).run();
  } catch (const std::bad_alloc&) {
    throw InputError("there is not enough memory for a call with these arguments");
  }
}

}  // namespace supple::runtime
