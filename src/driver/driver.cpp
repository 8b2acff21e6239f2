#include "driver/driver.h"

#include <cstdlib>

#include "cpu/codegen.h"
#include "cuda/codegen.h"
#include "driver/blame.h"
#include "graph/builder.h"
#include "graph/rewrite.h"
#include "passes/passes.h"
#include "schedule/layout.h"
#include "schedule/libraries.h"

namespace supple {
namespace {

std::atomic<int64_t> compilations;

Compiled generate(const Graph& graph, const CompileOptions& options, bool may_borrow) {
  const Target& target = find_target(options.target);
  const std::vector<Step> steps = schedule(graph);
  Compiled compiled = write_plan(
      graph, steps, (target.is_gpu() ? cuda::generate : cpu::generate)(kernels_of(steps), target),
      may_borrow);
  compiled.plan.target = target.name;
  compiled.plan.signature = signature_of(graph);
  compiled.plan.needs_contiguous_inputs = graph.needs_contiguous_inputs;
  compiled.plan.state_inputs = graph.state_inputs;
  return compiled;
}

/// Constants are computed by the same kernels as everything else, on this machine.
std::vector<Bytes> evaluate(const Graph& constants, const CompileOptions& options) {
  const CompileOptions here{.threads = options.threads};
  Compiled compiled =
      generate(*run_passes(constants, {"pack-weights"}, here), here, /*may_borrow=*/true);
  runtime::Module module;
  module.add_variant(std::move(compiled.plan), compiled.blobs);

  // In one block, in the order of their use, weights lie on huge pages and prefetch well.
  size_t total = 0, used = 0;
  for (const Output& output : constants.outputs)
    total += align_up(output.value.count().value() * byte_width(output.value.dtype()));
  const Bytes block = Bytes::allocate(total);
  const auto take = [&](size_t size) {
    return block.slice(std::exchange(used, used + align_up(size)), size);
  };
  std::vector<Bytes> results;
  for (const runtime::Tensor& tensor :
       module.run({}, {.threads = options.threads, .allocate = take}))
    results.push_back(tensor.bytes);
  return results;
}

template <std::unique_ptr<Graph> (*kRun)(const Graph&)>
std::unique_ptr<Graph> without_options(const Graph& graph, const CompileOptions& /*options*/) {
  return kRun(graph);
}

constexpr auto kPasses = std::to_array<Pass>({
    {"recognize-attention", "turn softmax(q k) v into one operation",
     without_options<recognize_attention>},
    {"simplify", "remove dead, repeated and identity operations", without_options<simplify>},
    {"sink-views", "keep images channels-last, and epilogues next to their products",
     without_options<sink_views>},
    {"pack-weights", "lay weights out for the target's register tiles, or its libraries",
     [](const Graph& graph, const CompileOptions& options) {
       const Target& target = find_target(options.target);
       return target.is_gpu() ? prepare_for_libraries(graph) : pack_weights(graph, target);
     }},
    {"hoist-invariants", "move work that never changes out of loops",
     without_options<hoist_invariants>},
    {"fold-constants", "compute what depends on constants alone",
     [](const Graph& graph, const CompileOptions& options) {
       return fold_constants(graph,
                             [&](const Graph& constants) { return evaluate(constants, options); });
     }},
});

std::unique_ptr<Graph> run_inside_out(const Pass& pass, const Graph& graph,
                                      const CompileOptions& options) {
  if (std::ranges::all_of(graph.live_nodes(), [](Value value) { return value->regions.empty(); }))
    return pass.run(graph, options);
  const auto in_regions = [&](Graph& result, Value old, const Values& operands) {
    Node node = *old;
    for (auto& region : node.regions) region = run_inside_out(pass, *region, options);
    return build::copy(result, node, operands);
  };
  return pass.run(*rewrite(graph, in_regions), options);
}

std::unique_ptr<Graph> run_pass(const Pass& pass, const Graph& graph, const CompileOptions& options,
                                bool verifies) {
  std::unique_ptr<Graph> result;
  try {
    result = run_inside_out(pass, graph, options);
    if (verifies) verify(*result);
    return result;
  } catch (const std::exception& error) {
    if (options.on_failure) options.on_failure(pass.name, graph);
    // The verifier names the place itself.
    const std::string place = result ? "" : place_to_blame(graph, [&](const Graph& part) {
      run_inside_out(pass, part, options);
    });
    const bool lacks_memory = dynamic_cast<const std::bad_alloc*>(&error) != nullptr;
    throw CompileError("in the pass {}: {}{}{}", pass.name, place, place.empty() ? "" : ": ",
                       lacks_memory ? "there is not enough memory" : error.what());
  }
}

}  // namespace

std::span<const Pass> all_passes() { return kPasses; }

std::vector<std::string> default_pipeline() {
  return {"recognize-attention", "simplify",         "sink-views",
          "pack-weights",        "hoist-invariants", "fold-constants"};
}

std::unique_ptr<Graph> run_passes(const Graph& graph, const std::vector<std::string>& names,
                                  const CompileOptions& options) {
  static const bool always_verify = std::getenv("SUPPLE_VERIFY") != nullptr;
  const bool verifies = options.verify || always_verify;
  if (verifies) verify(graph);
  std::unique_ptr<Graph> current;
  for (const std::string& name : names) {
    const auto* const pass = std::ranges::find(kPasses, name, &Pass::name);
    if (pass == kPasses.end()) throw CompileError("there is no pass named '{}'", name);
    const Graph& before = current ? *current : graph;
    if (options.before_pass) options.before_pass(name, before);
    current = run_pass(*pass, before, options, verifies);
    if (options.after_pass) options.after_pass(name, *current);
  }
  return current ? std::move(current) : clone(graph);
}

Compiled compile(const Graph& graph, const CompileOptions& options) {
  try {
    find_target(options.target);
    Compiled compiled =
        generate(*run_passes(graph, default_pipeline(), options), options, /*may_borrow=*/false);
    ++compilations;
    return compiled;
  } catch (const std::bad_alloc&) {
    throw CompileError("there is not enough memory to compile this model");
  }
}

std::vector<runtime::Tensor> run_once(const Graph& graph,
                                      std::span<const runtime::TensorView> inputs,
                                      const runtime::RunOptions& options) {
  const CompileOptions here{.threads = options.threads};
  Compiled compiled =
      generate(*run_passes(graph, default_pipeline(), here), here, /*may_borrow=*/true);
  runtime::Module module;
  module.add_variant(std::move(compiled.plan), compiled.blobs);
  return module.run(inputs, options);
}

int64_t compilation_count() { return compilations; }

}  // namespace supple
