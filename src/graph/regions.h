#pragma once

#include <memory>

#include "graph/graph.h"

/// Branches and loops. Each runs a region: a graph made by `Graph::nested`, which shares the outer
/// graph's symbols and takes its values through `Graph::import`. A region's checks run only when
/// it does, and what they teach stays inside it.
namespace supple::build {

/// The regions' outputs must agree in number, type and rank. Where their sizes may differ, the
/// result has a new symbol.
Values branch(Size condition, const std::shared_ptr<Graph>& then,
              const std::shared_ptr<Graph>& otherwise);

/// A loop that is being built.
class Loop {
 public:
  /// It runs at most `trips` times.
  Loop(Graph& outer, Size trips);

  Graph& body() const { return *body_; }
  /// Counts the trips from 0.
  Size counter() const { return body_->counter.value_or(0); }

  /// A value that passes from one trip to the next. It keeps its shape, except on the axes that
  /// `vary`. These come before anything is imported.
  Value carry(Value initial, const Axes& vary = {});

  /// Gives the last of each carried value, and then each of `stacked` with a first axis over the
  /// trips. Those must have one shape in all trips, which is checked. The loop stops early unless
  /// `continues`.
  Values finish(const Values& next, const Values& stacked = {}, Size continues = 1);

 private:
  Graph& outer_;
  std::shared_ptr<Graph> body_;
  Size trips_;
};

}  // namespace supple::build
