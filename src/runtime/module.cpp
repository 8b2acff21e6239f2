#include "runtime/module.h"

#include <random>
#include "base/error.h"

namespace supple::runtime {

namespace {

uint64_t system_seed() {
  std::random_device device;
  return std::uniform_int_distribution<uint64_t>()(device);
}

}  // namespace

void Module::add_variant(format::VariantT plan, const std::vector<Bytes>& blobs) {
  const std::scoped_lock lock(growth_mutex_);
  if (variant_count() == kMaxVariants)
    throw InputError("the module already has {} variants, which is the limit", kMaxVariants);
  const bool shares = variant_count() > 0;
  if (shares && blob_numbers_.empty()) {
    for (int32_t i = 0; i < std::ssize(blobs_); ++i)
      blob_numbers_.emplace(digest(blobs_[i].span()), i);
  }
  std::vector<int32_t> numbers;
  for (const Bytes& blob : blobs) {
    const auto next = static_cast<int32_t>(blobs_.size());
    numbers.push_back(shares ? blob_numbers_.emplace(digest(blob.span()), next).first->second
                             : next);
    // A copy lets go of the block that this blob shares with the dropped ones.
    if (numbers.back() == next)
      blobs_.push_back(shares ? Bytes::copy_of(blob.data(), blob.size()) : blob);
  }
  plan.code = numbers[plan.code];
  for (format::Instruction& i : plan.instructions) {
    if (i.opcode() == format::Opcode::WeightData) i = {i.opcode(), 0, i.a(), numbers[i.b()], 0, 0};
  }
  publish(std::move(plan));
}

void Module::publish(format::VariantT plan) {
  // Workspaces pass from one variant to another.
  if (variant_count() > 0 && plan.target != variant(0).plan().target)
    throw Error("its variants have different targets");
  variants_.at(variant_count()) = std::make_unique<Variant>(std::move(plan), blobs_);
  variant_count_.fetch_add(1, std::memory_order_release);
}

std::optional<Refusal> Module::try_run(size_t variant, std::span<const TensorView> inputs,
                                       std::vector<Tensor>& outputs,
                                       const RunOptions& options) const {
  const Variant& chosen = this->variant(variant);
  if (state_.empty()) return run_in_workspace(chosen, inputs, outputs, options);
  std::vector<TensorView> all(inputs.begin(), inputs.end());
  for (const auto& input : std::span(chosen.plan().inputs).last(chosen.plan().state_inputs))
    all.push_back(state_.at(input->name).view());
  const std::scoped_lock lock(state_mutex_);
  return run_in_workspace(chosen, all, outputs, options);
}

std::optional<Refusal> Module::run_in_workspace(const Variant& variant,
                                                std::span<const TensorView> inputs,
                                                std::vector<Tensor>& outputs,
                                                const RunOptions& options) const {
  // No lock is taken here, so a child that is forked during a call finds none held.
  std::unique_ptr<Workspace> workspace;
  for (std::atomic<Workspace*>& slot : idle_workspaces_) {
    workspace.reset(slot.exchange(nullptr, std::memory_order_acquire));
    if (workspace) break;
  }
  if (!workspace) workspace = std::make_unique<Workspace>();
  std::optional<Refusal> refusal = variant.run(inputs, outputs, *workspace, options);
  for (std::atomic<Workspace*>& slot : idle_workspaces_) {
    workspace.reset(slot.exchange(workspace.release(), std::memory_order_acq_rel));
    if (!workspace) break;
  }
  return refusal;
}

Module::~Module() {
  for (const std::atomic<Workspace*>& slot : idle_workspaces_) delete slot.load();
}

std::vector<Tensor> Module::run(std::span<const TensorView> inputs,
                                const RunOptions& options) const {
  std::vector<Tensor> outputs;
  std::vector<Refusal> refusals;
  RunOptions seeded = options;
  for (size_t i = 0; i < variant_count(); ++i) {
    // A branch on a random number must see the same one in every variant.
    if (variant(i).is_random() && !seeded.seed) seeded.seed = system_seed();
    std::optional<Refusal> refusal = try_run(i, inputs, outputs, seeded);
    if (!refusal) return outputs;
    refusals.push_back(std::move(*refusal));
  }
  throw InputError(describe_refusals(refusals));
}

std::string describe_refusals(const std::vector<Refusal>& refusals) {
  const Refusal& telling = *std::ranges::max_element(refusals, {}, &Refusal::kind);
  if (telling.kind != Refusal::Kind::Assumption) return telling.message;
  return telling.message +
         ". No variant of this module fits the call. Compile the model again, call it with "
         "arguments like these, and save it then.";
}

std::string Module::explain() const {
  std::string text;
  for (size_t i = 0; i < variant_count(); ++i) {
    const format::VariantT& plan = variant(i).plan();
    text += fmt::format("variant {} for {}: {}\n", i, plan.target, plan.signature);
    for (const auto& input : std::span(plan.inputs).last(plan.state_inputs))
      text += fmt::format("  keeps {}\n", input->name);
    for (const auto& check : plan.checks) {
      text +=
          fmt::format("  {} {}{}{}\n", check->is_assumption ? "assumes" : "requires",
                      check->condition, check->location.empty() ? "" : ", from ", check->location);
    }
    for (size_t n = 0; n < plan.launches.size(); ++n)
      text += fmt::format("  kernel {}: {}\n", n, plan.launches[n]->description);
    text += fmt::format("  memory: {}\n", plan.memory_summary);
  }
  const std::scoped_lock lock(growth_mutex_);
  size_t bytes = 0;
  for (const Bytes& blob : blobs_) bytes += blob.size();
  return text + fmt::format("weights and code: {} bytes\n", bytes);
}

}  // namespace supple::runtime
