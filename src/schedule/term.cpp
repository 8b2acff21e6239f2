#include "schedule/term.h"

namespace supple {
namespace {

void unite(Sizes& set, const Sizes& more) {
  for (const Size index : more) {
    if (std::ranges::count(set, index) == 0) set.push_back(index);
  }
}

}  // namespace

void Terms::find_indices(Term& term) const {
  term.indices = indices_of(term.size);
  for (const Term* operand : term.operands) unite(term.indices, operand->indices);
  if (term.kind == Term::Kind::Accumulator) unite(term.indices, term.loops);
  if (term.kind != Term::Kind::Reduce) return;
  for (const Size loop : term.loops) std::erase(term.indices, loop);
}

const Term* Terms::add(Term term) {
  find_indices(term);
  term.number = terms_.size();
  return &terms_.emplace_back(std::move(term));
}

const Term* Terms::lookup(Size index) const {
  const auto found = lookups_.find(index);
  return found == lookups_.end() ? nullptr : found->second;
}

Sizes Terms::indices_of(Size size) const {
  Sizes indices;
  for (const Size variable : size.variables()) {
    if (variable.kind() != Size::Kind::Index) continue;
    const Term* position = lookup(variable);
    unite(indices, position != nullptr ? position->indices : Sizes{variable});
  }
  return indices;
}

std::optional<Size> Terms::stride(Size size, Size index) const {
  for (const Size variable : size.variables()) {
    const Term* position = lookup(variable);
    if (position != nullptr && position->depends_on(index)) return std::nullopt;
  }
  return stride_along(size, index);
}

void Terms::substitute(const SizeMap<Size>& replacements) {
  for (Term& term : terms_) {
    term.size = supple::substitute(term.size, replacements);
    find_indices(term);
  }
}

}  // namespace supple
