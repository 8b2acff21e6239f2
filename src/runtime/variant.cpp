#include "runtime/variant.h"

#include <sys/mman.h>

#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/host_function.h"
#include "base/instruction_set.h"
#include "base/size_op.h"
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

Bytes map_executable(const Bytes& image) {
  const size_t size = std::max<size_t>(image.size(), 1);
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  Bytes code(std::shared_ptr<void>(pages, [size](void* start) { munmap(start, size); }), pages,
             size);
  std::ranges::copy(image.span(), code.data());
  __builtin___clear_cache(static_cast<char*>(pages), static_cast<char*>(pages) + size);
  if (mprotect(pages, size, PROT_READ | PROT_EXEC) != 0)
    throw Error("the system forbids executable memory");
  return code;
}

std::byte* reserve(Bytes& block, size_t size) {
  if (block.size() < size) {
    block = {};
    // Untouched pages cost nothing, and the slack saves growing again for a slightly larger call.
    block = Bytes::allocate(size + (size / 4));
  }
  return block.data();
}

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
        workspace_(workspace),
        options_(options),
        r_(workspace.registers) {}

  std::optional<Refusal> run() {
    if (std::optional<Refusal> refusal = match_signature()) return refusal;
    r_ = plan_.registers;
    outputs_.assign(plan_.outputs.size(), {});
    if (std::ssize(workspace_.stages) < plan_.stages) workspace_.stages.resize(plan_.stages);
    for (const format::Instruction& i : plan_.instructions) {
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
        case Opcode::InputData: r_[i.a()] = as_register(dense(inputs_[i.b()])); break;
        case Opcode::WeightData: r_[i.a()] = as_register(variant_.blobs_[i.b()].data()); break;
        case Opcode::HostFunction:
          r_[i.a()] = reinterpret_cast<intptr_t>(kHostFunctions[i.b()]);
          break;
        case Opcode::Reserve:
          r_[i.a()] = as_register(reserve(workspace_.stages[i.b()], r_[i.c()]));
          break;
        case Opcode::Allocate: r_[i.a()] = as_register(allocate(i.b())); break;
        case Opcode::Launch: launch(i.b()); break;
        case Opcode::Read:
          std::memcpy(&r_[i.a()], std::bit_cast<const void*>(r_[i.b()]), sizeof(int64_t));
          break;
      }
    }
    update_inputs();
    return std::nullopt;
  }

 private:
  std::optional<Refusal> match_signature() const {
    const auto refuse = [&](const std::string& problem) {
      return Refusal{Refusal::Kind::Signature,
                     fmt::format("{}; the signature is {}", problem, plan_.signature)};
    };
    if (inputs_.size() != plan_.inputs.size()) {
      return refuse(fmt::format("the module takes {} inputs, but was given {}", plan_.inputs.size(),
                                inputs_.size()));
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

  const void* dense(const TensorView& view) {
    if (view.is_contiguous()) return view.data;
    return copies_.emplace_back(pack(view)).data();
  }

  void* allocate(size_t position) {
    const format::OutputT& description = *plan_.outputs[position];
    Tensor& output = outputs_[position];
    output.dtype = static_cast<DType>(description.dtype);
    output.shape.reserve(description.shape.size());
    for (const int32_t size : description.shape) output.shape.push_back(r_[size]);
    const size_t bytes = byte_size(output.dtype, output.shape);
    output.bytes = options_.allocate ? options_.allocate(bytes) : Bytes::allocate(bytes);
    return output.bytes.data();
  }

  void launch(size_t position) {
    const format::LaunchT& launch = *plan_.launches[position];
    const int64_t tasks = r_[launch.tasks], work = r_[launch.work];
    if (tasks <= 0) return;
    std::vector<int64_t>& arguments = workspace_.arguments;
    arguments.clear();
    for (const int32_t argument : launch.arguments) arguments.push_back(r_[argument]);
    const int threads = threads_for(tasks, work, options_.threads);
    constexpr size_t kPage = 4096;
    const size_t stride = align_up(r_[launch.scratch_bytes], kPage);
    const auto kernel = reinterpret_cast<KernelFunction>(variant_.code_.data() + launch.entry);
    const Job job{
        kernel, arguments.data(), tasks, work, reserve(workspace_.scratch, stride * threads),
        stride};
    if (options_.launch_times == nullptr) return run_job(job, threads);
    const auto start = std::chrono::steady_clock::now();
    run_job(job, threads);
    options_.launch_times->resize(std::max(options_.launch_times->size(), plan_.launches.size()));
    (*options_.launch_times)[position] += std::chrono::steady_clock::now() - start;
  }

  /// Last of all, so that a call that fails has changed nothing.
  void update_inputs() {
    for (size_t i = outputs_.size(); i-- > 0;) {
      const int32_t input = plan_.outputs[i]->updates_input;
      if (input < 0) continue;
      unpack(outputs_[i].bytes.data(), inputs_[input]);
      outputs_.erase(outputs_.begin() + static_cast<ptrdiff_t>(i));
    }
  }

  const Variant& variant_;
  const format::VariantT& plan_;
  std::span<const TensorView> inputs_;
  std::vector<Tensor>& outputs_;
  Workspace& workspace_;
  const RunOptions& options_;
  std::vector<int64_t>& r_;
  std::vector<Bytes> copies_;
};

Variant::Variant(format::VariantT plan, std::vector<Bytes> blobs)
    : plan_(std::move(plan)), blobs_(std::move(blobs)) {
  validate(plan_, blobs_);
  if (host_supports(plan_.target)) code_ = map_executable(blobs_[plan_.code]);
}

std::optional<Refusal> Variant::run(std::span<const TensorView> inputs,
                                    std::vector<Tensor>& outputs, Workspace& workspace,
                                    const RunOptions& options) const {
  if (code_.size() == 0) {
    throw Error(
        "the module was compiled for {}, which this processor lacks; compile it again here, or "
        "with another target",
        plan_.target);
  }
  try {
    return Call(*this, inputs, outputs, workspace, options).run();
  } catch (const std::bad_alloc&) {
    throw InputError("there is not enough memory for a call with these arguments");
  }
}

}  // namespace supple::runtime
