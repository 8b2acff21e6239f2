#include "codegen/analysis.h"

#include <unordered_set>

namespace supple::codegen {

void for_each_term(const Terms& terms, const Term* root,
                   const std::function<bool(const Term*)>& visit) {
  std::unordered_set<const Term*> seen;
  const std::function<void(const Term*)> walk = [&](const Term* term) {
    if (term == nullptr || !seen.insert(term).second || !visit(term)) return;
    for (const Size variable : term->size.variables()) walk(terms.lookup(variable));
    std::ranges::for_each(term->operands, walk);
  };
  walk(root);
}

bool is_contiguous_along(const Terms& terms, const Term* term, Size index, int64_t most) {
  bool contiguous = true;
  for_each_term(terms, term, [&](const Term* part) {
    if (part->kind == Term::Kind::Load && part->depends_on(index)) {
      const Size stride = terms.stride(part->size, index).value_or(0);
      contiguous &= stride.is_constant() && stride.value() >= 1 && stride.value() <= most;
    }
    return part->depends_on(index);
  });
  return contiguous;
}

Size steps_of(std::span<const Size> loops) {
  Size steps = 1;
  for (const Size loop : loops) steps = steps * loop.extent();
  return steps;
}

std::vector<Reduction> reductions_of(const Kernel& kernel) {
  std::vector<Reduction> reductions;
  for_each_term(kernel.terms, kernel.term, [&](const Term* term) {
    size_t level = kernel.loops.size();
    while (level > 0 && !term->depends_on(kernel.loops[level - 1])) --level;
    if (term->kind == Term::Kind::Reduce) reductions.push_back({term, level});
    return true;
  });
  return reductions;
}

size_t shareable_loops(const Kernel& kernel) {
  const auto is_loop = [&](Size index) { return std::ranges::count(kernel.loops, index) > 0; };
  size_t count = kernel.loops.size();
  for (const auto [term, level] : reductions_of(kernel)) {
    // One that depends on another reduction's index stays inside that one.
    if (std::ranges::all_of(term->indices, is_loop)) count = std::min(count, level);
  }
  return count;
}

}  // namespace supple::codegen
