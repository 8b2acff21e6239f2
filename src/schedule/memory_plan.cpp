#include "schedule/memory_plan.h"

namespace supple {
namespace {

struct Slot {
  int stage;
  Size bytes;
  size_t busy_until;  // the last step that reads its present tenant
  std::vector<int> tenants;
};

/// Prefers a slot that need not grow, and then the one last used, which is warm in the cache.
Slot* free_slot(std::vector<Slot>& slots, int stage, Size bytes, size_t now) {
  Slot* best = nullptr;
  const int64_t wanted = typical_value(bytes);
  const auto rank = [&](const Slot& slot) {
    return std::pair(std::min(typical_value(slot.bytes), wanted), slot.busy_until);
  };
  for (Slot& slot : slots) {
    if (slot.stage == stage && slot.busy_until < now &&
        (best == nullptr || rank(slot) > rank(*best)))
      best = &slot;
  }
  return best;
}

/// A loop that makes no trip gives its initial values, in their own buffers.
Value same_after_no_trips(Value value) {
  if (!value.is(Op::Result) || !value.operand(0).is(Op::Loop)) return {};
  const Value loop = value.operand(0);
  const int64_t position = value->integer(attribute::kPosition);
  return position < loop->integer(attribute::kCarried) ? storage_of(loop.operand(position))
                                                       : Value();
}

}  // namespace

MemoryPlan plan_memory(const std::vector<Step>& steps) {
  std::unordered_map<int, size_t> last_read;
  std::unordered_map<std::string, int> stage_of_symbol;
  int stages = 1;
  for (size_t now = 0; now < steps.size(); ++now) {
    const Step& step = steps[now];
    for (const Value read : step.kernel ? step.kernel->reads : step.node->operands) {
      for (Value buffer = step.kernel ? read : storage_of(read); buffer;
           buffer = same_after_no_trips(buffer))
        last_read[buffer->id] = now;
    }
    const Sizes symbols = step.node ? symbols_bound_by(*step.node) : Sizes();
    for (const Size symbol : symbols) stage_of_symbol[symbol.name()] = stages;
    if (!symbols.empty()) ++stages;
  }

  std::vector<Slot> slots;
  for (size_t now = 0; now < steps.size(); ++now) {
    if (!steps[now].kernel || steps[now].output >= 0) continue;
    const Value value = steps[now].kernel->result;
    const Size bytes = value.count() * byte_width(value.dtype());
    int stage = 0;
    for (const Size symbol : bytes.variables())
      stage = std::max(stage, stage_of_symbol[symbol.name()]);
    Slot* slot = free_slot(slots, stage, bytes, now);
    if (slot == nullptr) slot = &slots.emplace_back(Slot{stage, 0, now, {}});
    slot->bytes = max(slot->bytes, bytes);
    slot->busy_until = std::max(now, last_read[value->id]);
    slot->tenants.push_back(value->id);
  }

  MemoryPlan plan{.places = {}, .stage_bytes = Sizes(stages), .slots = slots.size()};
  for (const Slot& slot : slots) {
    Size& end = plan.stage_bytes[slot.stage];
    for (const int tenant : slot.tenants) plan.places[tenant] = {slot.stage, end};
    constexpr auto kLine = static_cast<int64_t>(kAlignment);
    end = end + ceil_div(slot.bytes, kLine) * kLine;
  }
  return plan;
}

}  // namespace supple
