#include "cli/commands.h"

#include <random>
#include <sstream>

#include "base/file.h"
#include "cli/npy.h"
#include "cli/sources.h"
#include "driver/driver.h"
#include "frontend/model_file.h"

namespace supple::cli {
namespace {

using runtime::Module;
using runtime::Tensor;

void write_text(const std::string& path, const std::string& text) {
  write_file_atomically(path, {std::as_bytes(std::span(text))});
}

void refuse_overwriting_model(const Request& request, const std::string& path) {
  if (std::error_code missing; std::filesystem::equivalent(path, request.model, missing))
    throw Error("{} is the model itself; choose another output", path);
}

void save_reproducer(const Request& request, std::string_view pass, const Graph& graph) {
  try {
    write_text(request.reproducer,
               fmt::format("{}{} {}\n{}", kReproducer, pass, find_target(request.target).name,
                           to_text(graph, Detail::Complete)));
    fmt::print(stderr, "supple: replay this failure with `supple opt {}`\n", request.reproducer);
  } catch (const Error& error) {
    fmt::print(stderr, "supple: {}\n", error.what());
  }
}

/// A reproducer names its own pass and target, unless the command line does.
Request with_replay(Request request) {
  if (!request.passes.empty() || !std::filesystem::is_regular_file(request.model)) return request;
  const Bytes text = read_file(request.model);
  if (!text.text().starts_with(kReproducer)) return request;
  std::istringstream line(std::string(
      text.text().substr(kReproducer.size(), text.text().find('\n') - kReproducer.size())));
  std::string target;
  line >> request.passes.emplace_back() >> target;
  if (request.target.empty()) request.target = target;
  return request;
}

CompileOptions options_of(const Request& request) {
  const auto printer = [](std::string_view when) {
    return [when](std::string_view pass, const Graph& graph) {
      fmt::print(stderr, "# IR {} {}\n{}\n", when, pass, to_text(graph));
    };
  };
  CompileOptions options{.target = request.target};
  if (request.threads > 0) options.threads = request.threads;
  if (request.print_before) options.before_pass = printer("before");
  if (request.print_after) options.after_pass = printer("after");
  if (!request.reproducer.empty()) {
    refuse_overwriting_model(request, request.reproducer);
    options.on_failure = std::bind_front(save_reproducer, request);
  }
  return options;
}

std::unique_ptr<Module> compile_model(const Request& request, Digests digests,
                                      std::vector<Input>* example) {
  Compiled compiled = compile(*read_graph(request, digests, example), options_of(request));
  auto module = std::make_unique<Module>();
  module->add_variant(std::move(compiled.plan), compiled.blobs);
  return module;
}

std::unique_ptr<Module> open_module(const Request& request, Digests digests,
                                    std::vector<Input>* example) {
  const std::string extension = extension_of(request.model);
  if (extension == ".onnx" || extension == ".ir" || extension == ".pt2" ||
      extension.starts_with(".mlir"))
    return compile_model(request, digests, example);
  if (request.demote_integers)
    throw Error("{} is compiled already, so its integers cannot be demoted", request.model);
  std::unique_ptr<Module> module = Module::load(request.model);
  const std::string& target = module->variant(0).plan().target;
  if (!request.target.empty() && find_target(request.target).name != target) {
    throw Error("{} was compiled for {}, not {}", request.model, target, request.target);
  }
  return module;
}

/// The inputs of a command that only compiles, if it has any.
class OptionalExample {
 public:
  explicit OptionalExample(const Request& request) : inputs_(read_inputs(request.inputs)) {}
  std::vector<Input>* get() { return inputs_.empty() ? nullptr : &inputs_; }

 private:
  std::vector<Input> inputs_;
};

/// A module, and the inputs to call it with.
class Session {
 public:
  Session(const Request& request, Digests digests)
      : inputs_(read_inputs(request.inputs)),
        module_(open_module(request, digests, &inputs_)),
        options_{options_of(request).threads} {
    // A branch on a random number must see the same one in every variant.
    options_.seed = std::random_device()();
    // Variants may differ in their inputs.
    std::exception_ptr mismatch;
    for (size_t variant = 0; variant < module_->variant_count(); ++variant) {
      try {
        candidates_.push_back(bind(variant));
      } catch (const InputError&) {
        if (!mismatch) mismatch = std::current_exception();
      }
    }
    if (candidates_.empty()) std::rethrow_exception(mismatch);
  }

  /// Runs the first variant that takes the call, and adds to `launch_times` if they are given.
  std::vector<Tensor> run(std::vector<std::chrono::nanoseconds>* launch_times = nullptr) {
    options_.launch_times = launch_times;
    std::vector<runtime::Refusal> refusals;
    for (auto each = candidates_.begin(); each != candidates_.end(); ++each) {
      std::vector<Tensor> outputs;
      std::optional<runtime::Refusal> refusal =
          module_->try_run(each->variant, each->views, outputs, options_);
      if (!refusal) {
        candidates_.erase(candidates_.begin(), each);
        return outputs;
      }
      refusals.push_back(std::move(*refusal));
    }
    throw InputError(runtime::describe_refusals(refusals));
  }

  int threads() const { return options_.threads; }
  /// That of the variant that took the last call.
  const format::VariantT& plan() const {
    return module_->variant(candidates_.front().variant).plan();
  }

 private:
  struct Candidate {
    size_t variant;
    std::vector<runtime::TensorView> views{};
  };

  Candidate bind(size_t variant) const {
    const format::VariantT& plan = module_->variant(variant).plan();
    std::vector<std::string> names;
    for (const auto& input : std::span(plan.inputs).first(plan.inputs.size() - plan.state_inputs)) {
      // IR text may leave names out, or repeat them.
      const bool is_distinct = !input->name.empty() && std::ranges::count(names, input->name) == 0;
      names.push_back(is_distinct ? input->name : fmt::format("#{}", names.size()));
    }
    const std::vector<Input> named = name_inputs(inputs_, names);
    Candidate candidate{variant};
    for (const std::string& name : names)
      candidate.views.push_back(
          inputs_[std::ranges::find(named, name, &Input::name) - named.begin()].tensor.view());
    return candidate;
  }

  std::vector<Input> inputs_;
  std::unique_ptr<Module> module_;
  runtime::RunOptions options_;
  std::vector<Candidate> candidates_;
};

double milliseconds(std::chrono::nanoseconds time) {
  return std::chrono::duration<double, std::milli>(time).count();
}

void print_profile(Session& session, size_t calls) {
  std::vector<std::chrono::nanoseconds> times;
  for (size_t i = 0; i < calls; ++i) session.run(&times);
  for (size_t i = 0; i < times.size(); ++i) {
    fmt::print("{:10.4f} ms  {}\n", milliseconds(times[i]) / static_cast<double>(calls),
               session.plan().launches[i]->description);
  }
}

}  // namespace

void compile_command(const Request& request) {
  const std::string path =
      request.outputs.empty()
          ? std::filesystem::path(request.model).replace_extension(".supple").string()
          : request.outputs[0];
  refuse_overwriting_model(request, path);
  compile_model(request, Digests::Refuse, OptionalExample(request).get())->save(path);
}

void run_command(const Request& request) {
  const std::vector<Tensor> results = Session(request, Digests::Refuse).run();
  if (request.outputs.size() > results.size()) {
    throw InputError("the module has {} outputs, but {} files were named for them", results.size(),
                     request.outputs.size());
  }
  for (size_t i = 0; i < results.size(); ++i) {
    if (i < request.outputs.size()) write_npy(request.outputs[i], results[i]);
    fmt::print("output {}: {}[{}] {}\n", i, name(results[i].dtype),
               fmt::join(results[i].shape, ", "),
               i < request.outputs.size() ? "written to " + request.outputs[i]
                                          : "(name a file with --output to keep it)");
  }
}

void bench_command(const Request& request) {
  using Clock = std::chrono::steady_clock;
  Session session(request, Digests::AsZeros);
  std::vector<double> times;
  constexpr size_t kLeastCalls = 4, kMostCalls = 1'000'000;
  double total = 0;
  while (times.size() < kLeastCalls ||
         (total < request.seconds * 1000 && times.size() < kMostCalls)) {
    const Clock::time_point start = Clock::now();
    session.run();
    total += times.emplace_back(milliseconds(Clock::now() - start));
  }
  const double first = times.front();
  std::ranges::sort(times);
  fmt::print("{} calls on {} threads: median {:.4f} ms, fastest {:.4f} ms, first {:.4f} ms\n",
             times.size(), session.threads(), times[times.size() / 2], times.front(), first);
  if (request.profile) print_profile(session, times.size());
}

void inspect_command(const Request& request) {
  fmt::print("{}",
             open_module(request, Digests::AsZeros, OptionalExample(request).get())->explain());
}

void opt_command(const Request& typed) {
  const Request request = with_replay(typed);
  CompileOptions options = options_of(request);
  options.verify = true;
  std::vector<std::string> passes;
  for (const std::string& name : request.passes)
    std::ranges::copy(name == "all" ? default_pipeline() : std::vector{name},
                      std::back_inserter(passes));
  // A file is written with every constant in full, where zeros would pass for the real values.
  const Digests digests = request.outputs.empty() ? Digests::AsZeros : Digests::Refuse;
  const std::unique_ptr<Graph> graph =
      run_passes(*read_graph(request, digests, OptionalExample(request).get()), passes, options);
  if (request.outputs.empty()) return fmt::print("{}", to_text(*graph));
  write_text(request.outputs[0], to_text(*graph, Detail::Complete));
}

}  // namespace supple::cli
