#pragma once

#include <functional>

#include "graph/graph.h"

namespace supple {

/// Finds the example's values of sizes, for `Graph::observed_value`, by running the graph so far.
class Observer {
 public:
  /// Runs a graph on the example, and returns its outputs, which are i64 scalars.
  using Runner = std::function<std::vector<int64_t>(const Graph&)>;

  /// Attaches itself to the graph. With no runner it has only what is `known`.
  Observer(Graph& graph, SymbolValues known, Runner run);
  Observer(const Observer&) = delete;
  Observer& operator=(const Observer&) = delete;
  ~Observer() { graph_.observer = nullptr; }

  const SymbolValues& known() const { return known_; }
  /// Lets go of the example.
  void stop() { run_ = nullptr; }

 private:
  const SymbolValues& observe(Size wanted);

  Graph& graph_;
  SymbolValues known_;
  Runner run_;
};

}  // namespace supple
