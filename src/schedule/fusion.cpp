#include "schedule/fusion.h"

#include <map>
#include <ranges>

#include "graph/rewrite.h"
#include "schedule/anchor.h"
#include "size/bounds.h"

namespace supple {
namespace {

/// Bounds the size of a kernel, and so LLVM's time and our recursion.
constexpr int kMaxDepth = 64;
/// A norm reads its input in three passes.
constexpr size_t kMaxReads = 3, kMaxCostlyReads = 2, kMaxViewReads = 8;
constexpr int kMaxGeneratedCost = 12;

/// One place where a kernel needs an element of a node.
struct Use {
  Kernel* kernel;
  Index index;
  Sizes loops;       // around the place, outermost first
  bool once = true;  // no element is asked for twice
  bool guarded = false;
  bool hoisted = false;
  int depth = 0;
};

/// Moves a use out of the inner loops that its index does not mention.
void hoist(Use& use, Value value) {
  if (use.once) return;
  const auto mentioned = [&](Size loop) {
    return std::ranges::any_of(use.index, [&](Size position) { return position.mentions(loop); });
  };
  for (const Size position : use.index) {
    for (const Size variable : position.variables()) {
      // A gather's position is no loop, and could be anything.
      if (variable.has_index() && std::ranges::count(use.loops, variable) == 0) return;
    }
  }
  while (!use.loops.empty() && !mentioned(use.loops.back())) {
    use.loops.pop_back();
    use.hoisted = true;
  }
  Size evaluations = 1;
  for (const Size loop : use.loops) evaluations = evaluations * loop.extent();
  use.once = proves_at_most(evaluations, value.count());
}

/// Whether a reduction leaves long rows whole, and yet this use of it walks across them.
bool crosses_rows(Value value, const Use& use) {
  constexpr int64_t kLongRow = 32;
  return value.is(Op::Reduce) && !use.loops.empty() &&
         value->axes(attribute::kAxes).back() != value.operand(0).rank() - 1 &&
         value.size(-1).bounds().low >= kLongRow &&
         stride_along(use.index.back(), use.loops.back()) != Size(1);
}

bool may_read_twice(Value value, size_t operand) {
  // A filter reads no element twice, so the work before it is done only for what it keeps.
  if (value.is(Op::Gather)) return operand > 0 || !is_ascending(value.operand(1));
  return value.is(Op::Broadcast) || value.is(Op::Window) || (value.is(Op::Pad) && operand == 1);
}

class Fuser {
 public:
  Fuser(const Graph& graph, const Values& required)
      : nodes_(graph.live_nodes()),
        users_(users_of(graph)),
        fusion_(graph),
        uses_(graph),
        anchor_of_(graph),
        in_epilogue_(graph),
        generated_cost_(graph) {
    for (const Value value : required) fusion_.stored[value] = true;
  }

  Fusion run() {
    for (const Value value : nodes_) generated_cost_[value] = generated_cost(value);
    for (const Value node : std::views::reverse(nodes_)) {
      if (is_anchor(node)) claim_epilogue(node);
    }
    for (const Value node : std::views::reverse(nodes_)) decide(node);
    return std::move(fusion_);
  }

 private:
  /// The work to compute an element from literals and positions, or more than the limit.
  int generated_cost(Value value) const {
    if (value.is(Op::Iota) || (value.is(Op::Constant) && value.count() == 1)) return 0;
    if (!has(value->op, kElementwise | kView) || has(value->op, kCostly))
      return kMaxGeneratedCost + 1;
    int cost = has(value->op, kView) ? 0 : 1;
    for (const Value operand : value->operands) cost += generated_cost_[operand];
    return std::min(cost, kMaxGeneratedCost + 1);
  }

  /// Finds the longest run of elementwise users whose last node alone is needed elsewhere.
  void claim_epilogue(Value anchor) {
    std::map<int, Value> pending = {{anchor->id, anchor}};
    Values members;
    size_t complete = 0;
    while (!pending.empty() && members.size() < kMaxDepth) {
      const Value value = pending.extract(pending.begin()).mapped();
      if (value != anchor && (!has(value->op, kElementwise) || in_epilogue_[value])) break;
      members.push_back(value);
      if (pending.empty()) complete = members.size();
      if (fusion_.stored[value] || !takes_epilogue(anchor) ||
          std::ranges::count(users_[value], Value()) > 0)
        break;
      for (const Value user : users_[value]) pending.emplace(user->id, user);
    }
    members.resize(complete);
    for (const Value member : members) in_epilogue_[member] = true;
    anchor_of_[members.back()] = anchor;
  }

  void decide(Value value) {
    if (is_given(value->op)) {
      fusion_.stored[value] = true;
      return;
    }
    std::vector<Use> uses = distinct_uses(value);
    const bool needs_kernel = fusion_.stored[value] || anchor_of_[value] ||
                              !(in_epilogue_[value] || can_fuse(value, uses));
    if (needs_kernel) {
      fusion_.stored[value] = true;
      uses = {start_kernel(value)};
    }
    for (const Use& use : uses) {
      if (is_anchor(value)) {
        use_anchor_operands(*use.kernel);
      } else {
        use_operands(value, use);
      }
    }
  }

  std::vector<Use> distinct_uses(Value value) {
    std::vector<Use> distinct;
    for (Use& use : uses_[value]) {
      if (!has(value->op, kView)) hoist(use, value);
      const auto same = std::ranges::find_if(distinct, [&](const Use& other) {
        return other.kernel == use.kernel && other.index == use.index && other.loops == use.loops;
      });
      if (same == distinct.end()) {
        distinct.push_back(std::move(use));
      } else {
        same->once &= use.once;
        same->guarded |= use.guarded;
        same->depth = std::max(same->depth, use.depth);
      }
    }
    uses_[value].clear();
    return distinct;
  }

  bool can_fuse(Value value, const std::vector<Use>& uses) const {
    if (uses.empty()) return true;
    if (generated_cost_[value] <= kMaxGeneratedCost) return true;
    if (std::ranges::any_of(uses, [](const Use& use) { return use.depth > kMaxDepth; }))
      return false;
    if (has(value->op, kView)) return true;
    if (value.is(Op::Pad)) return uses.size() <= kMaxViewReads;
    const Use& first = uses[0];
    if (!std::ranges::all_of(
            uses, [&](const Use& use) { return use.kernel == first.kernel && use.once; }))
      return false;
    if (!has(value->op, kReduction))
      return uses.size() <= (has(value->op, kCostly) ? kMaxCostlyReads : kMaxReads);
    if (uses.size() > 1 || first.guarded || first.kernel->anchor || crosses_rows(value, first))
      return false;
    // Above the inner loops, a reduction must run along rows, and leave loops to share out.
    return !first.hoisted || (value.is(Op::Reduce) &&
                              value->axes(attribute::kAxes).back() == value.operand(0).rank() - 1 &&
                              (!first.loops.empty() || first.kernel->loops.size() <= 1));
  }

  Use start_kernel(Value value) {
    std::unique_ptr<Kernel>& kernel = fusion_.kernel_of[value];
    if (anchor_of_[value]) {
      kernel = std::make_unique<Kernel>();
      kernel->result = value;
      kernel->anchor = anchor_of_[value];
      describe_anchor(*kernel);
      kernel->offset = linearize(kernel->index, value.shape());
    } else {
      kernel = map_kernel(value);
    }
    return {kernel.get(), kernel->index, kernel->loops};
  }

  void use_anchor_operands(Kernel& kernel) {
    for (const Value read : kernel.reads) fusion_.stored[read] = true;
    for (const FusedOperand& operand : kernel.operands)
      uses_[operand.value].push_back({&kernel, operand.index, operand.loops});
  }

  void use_operands(Value value, const Use& use) {
    for (size_t i = 0; i < value->operands.size(); ++i) {
      OperandRead read = operand_read(*value, i, use.index, names_);
      Use next = use;
      next.index = std::move(read.index);
      next.guarded |= value.is(Op::Pad) || value.is(Op::Concat);
      next.once &= !may_read_twice(value, i);
      ++next.depth;
      if (has(value->op, kReduction)) {
        next.loops.insert(next.loops.end(), read.free.begin(), read.free.end());
        next.hoisted = false;
      }
      uses_[value.operand(i)].push_back(std::move(next));
    }
  }

  Values nodes_;
  NodeMap<Values> users_;
  Fusion fusion_;
  NodeMap<std::vector<Use>> uses_;
  NodeMap<Value> anchor_of_;  // for the last node of an epilogue
  NodeMap<bool> in_epilogue_;
  NodeMap<int> generated_cost_;
  IndexNames names_{"use."};
};

}  // namespace

std::unique_ptr<Kernel> map_kernel(Value result) {
  auto kernel = std::make_unique<Kernel>();
  kernel->result = result;
  kernel->index = kernel->names.over(result.shape());
  std::ranges::copy_if(kernel->index, std::back_inserter(kernel->loops), &Size::has_index);
  kernel->offset = linearize(kernel->index, result.shape());
  return kernel;
}

Fusion fuse(const Graph& graph, const Values& required) { return Fuser(graph, required).run(); }

}  // namespace supple
