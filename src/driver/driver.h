#pragma once

#include <functional>

#include "driver/plan.h"
#include "runtime/executor.h"
#include "runtime/module.h"

namespace supple {

struct CompileOptions {
  std::string target{};
  int threads = runtime::available_threads();
  /// Runs the verifier after each pass. Setting SUPPLE_VERIFY in the environment does so too.
  bool verify = false;
  /// If set, these receive the name of each pass, and the graph before or after it.
  std::function<void(std::string_view, const Graph&)> before_pass{}, after_pass{};
  /// If set, it receives the name of a pass that has failed, and the graph before it.
  std::function<void(std::string_view, const Graph&)> on_failure{};
};

struct Pass {
  std::string_view name, summary;
  std::unique_ptr<Graph> (*run)(const Graph&, const CompileOptions&);
};

/// The passes by name, and the names of those that `compile` runs, in order.
std::span<const Pass> all_passes();
std::vector<std::string> default_pipeline();

std::unique_ptr<Graph> run_passes(const Graph& graph, const std::vector<std::string>& names,
                                  const CompileOptions& options);

/// The whole pipeline, from a front end's graph to a variant for `Module::add_variant`.
Compiled compile(const Graph& graph, const CompileOptions& options);

/// Compiles a graph for this machine's processor, and runs it. That counts as no compilation.
std::vector<runtime::Tensor> run_once(const Graph& graph,
                                      std::span<const runtime::TensorView> inputs,
                                      const runtime::RunOptions& options);

/// How many times `compile` has succeeded in this process.
int64_t compilation_count();

}  // namespace supple
