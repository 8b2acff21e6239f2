#include "graph/observer.h"

#include <algorithm>

#include "graph/builder.h"
#include "graph/rewrite.h"

namespace supple {

Observer::Observer(Graph& graph, SymbolValues known, Runner run)
    : graph_(graph), known_(std::move(known)), run_(std::move(run)) {
  graph_.observer = std::bind_front(&Observer::observe, this);
}

const SymbolValues& Observer::observe(Size wanted) {
  const auto is_known = [&](Size symbol) {
    return known_.contains(symbol.name()) || graph_.example_value(symbol);
  };
  const auto is_own = [&](Size symbol) { return graph_.is_own(symbol); };
  if (!run_ || std::ranges::all_of(wanted.variables(), is_known) ||
      !std::ranges::all_of(wanted.variables(), is_own))
    return known_;
  // One run finds every size so far, since the next question may be about another.
  Sizes unknown;
  std::ranges::remove_copy_if(graph_.symbols(), std::back_inserter(unknown), is_known);
  const std::unique_ptr<Graph> probe = clone(graph_);
  for (const Size symbol : unknown) probe->outputs.push_back({build::iota(*probe, {}, symbol), ""});
  const std::vector<int64_t> values = run_(*probe);
  for (size_t i = 0; i < unknown.size(); ++i) known_[unknown[i].name()] = values[i];
  return known_;
}

}  // namespace supple
