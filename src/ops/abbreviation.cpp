#include "ops/abbreviation.h"

#include <unordered_set>

#include "size/polynomial.h"

namespace supple::ops {

namespace {

void collect_atoms(Size size, std::unordered_set<Size, SizeHash>& seen) {
  for (const Size atom : atoms_of(size)) {
    if (!seen.insert(atom).second) continue;
    for (const Size operand : atom.operands()) collect_atoms(operand, seen);
  }
}

bool is_long(Size size) {
  constexpr size_t kMostAtoms = 14;
  std::unordered_set<Size, SizeHash> atoms;
  collect_atoms(size, atoms);
  return atoms.size() > kMostAtoms;
}

}  // namespace

Size abbreviate(Graph& graph, Size size, std::string_view name) {
  const Size symbol =
      build::read_size(scalar(graph, DType::I64, size), name, graph.example_value(size));
  graph.require(ge(symbol, 0), "the size ", symbol, " is negative");
  return graph.simplify(symbol);
}

Range abbreviate_if_long(Graph& graph, Range range) {
  // A backward slice of nothing may start at -1.
  if (is_long(range.start)) range.start = abbreviate(graph, max(range.start, 0), "start");
  if (is_long(range.count)) range.count = abbreviate(graph, range.count, "length");
  return range;
}

Value join(const Values& parts, int axis) {
  constexpr ptrdiff_t kMostSymbols = 16, kGroup = 8;
  Size length = 0;
  for (const Value part : parts) length = length + part.size(axis);
  if (std::ssize(length.variables()) <= kMostSymbols || std::ssize(parts) <= kGroup)
    return build::concat(parts, axis);

  Values groups;
  for (ptrdiff_t first = 0; first < std::ssize(parts); first += kGroup) {
    const ptrdiff_t end = std::min(first + kGroup, std::ssize(parts));
    const Value group = build::concat({parts.begin() + first, parts.begin() + end}, axis);
    groups.push_back(
        slice(group, axis, {0, abbreviate(group.graph(), group.size(axis), "joined")}));
  }
  return join(groups, axis);
}

}  // namespace supple::ops
