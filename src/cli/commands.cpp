#include "cli/commands.h"

#include "base/file.h"
#include "cli/npy.h"
#include "driver/driver.h"
#include "frontend/onnx/import.h"
#include "graph/text.h"

namespace supple::cli {
namespace {

using runtime::Module;
using runtime::Tensor;

std::string extension_of(const std::string& path) {
  std::string extension = std::filesystem::path(path).extension().string();
  for (char& letter : extension)
    letter = static_cast<char>(std::tolower(static_cast<unsigned char>(letter)));
  return extension;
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
  return options;
}

std::unique_ptr<Graph> read_graph(const Request& request, Digests digests) {
  const std::string& path = request.model;
  const Bytes bytes = read_file(path);
  const std::string extension = extension_of(path);
  if (extension == ".pt2")
    throw CompileError("{} needs PyTorch: compile it with supple.compile in Python", path);
  if (extension == ".ir") return parse_graph(bytes.text(), path, digests);
  return onnx::import_model(bytes, {path, !request.ignore_dimension_names}).graph;
}

std::unique_ptr<Module> compile_model(const Request& request, Digests digests) {
  Compiled compiled = compile(*read_graph(request, digests), options_of(request));
  auto module = std::make_unique<Module>();
  module->add_variant(std::move(compiled.plan), compiled.blobs);
  return module;
}

std::unique_ptr<Module> open_module(const Request& request, Digests digests) {
  const std::string extension = extension_of(request.model);
  if (extension == ".onnx" || extension == ".ir" || extension == ".pt2")
    return compile_model(request, digests);
  std::unique_ptr<Module> module = Module::load(request.model);
  const std::string& target = module->variant(0).plan().target;
  if (!request.target.empty() && find_target(request.target).name != target) {
    throw Error("{} was compiled for {}, not {}", request.model, target, request.target);
  }
  return module;
}

/// A module, and the inputs to call it with.
struct Session {
  Session(const Request& request, Digests digests)
      : module(open_module(request, digests)), options{options_of(request).threads} {
    for (const std::string& path : request.inputs) inputs.push_back(read_npy(path));
    for (const Tensor& input : inputs) views.push_back(input.view());
  }
  std::vector<Tensor> run() const { return module->run(views, options); }

  std::unique_ptr<Module> module;
  runtime::RunOptions options;
  std::vector<Tensor> inputs;
  std::vector<runtime::TensorView> views;
};

double milliseconds(std::chrono::nanoseconds time) {
  return std::chrono::duration<double, std::milli>(time).count();
}

/// Times every launch of the variant that takes the call.
void print_profile(Session& session, size_t calls) {
  for (size_t variant = 0; variant < session.module->variant_count(); ++variant) {
    std::vector<Tensor> outputs;
    if (session.module->try_run(variant, session.views, outputs, session.options)) continue;
    std::vector<std::chrono::nanoseconds> times;
    session.options.launch_times = &times;
    for (size_t i = 0; i < calls; ++i)
      session.module->try_run(variant, session.views, outputs, session.options);
    for (size_t i = 0; i < times.size(); ++i) {
      fmt::print("{:10.4f} ms  {}\n", milliseconds(times[i]) / static_cast<double>(calls),
                 session.module->variant(variant).plan().launches[i]->description);
    }
    return;
  }
}

}  // namespace

void compile_command(const Request& request) {
  const std::string path =
      request.outputs.empty()
          ? std::filesystem::path(request.model).replace_extension(".supple").string()
          : request.outputs[0];
  if (std::error_code missing; std::filesystem::equivalent(path, request.model, missing))
    throw Error("{} is the model itself; choose another output", path);
  compile_model(request, Digests::Refuse)->save(path);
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
             times.size(), session.options.threads, times[times.size() / 2], times.front(), first);
  if (request.profile) print_profile(session, times.size());
}

void inspect_command(const Request& request) {
  fmt::print("{}", open_module(request, Digests::AsZeros)->explain());
}

void opt_command(const Request& request) {
  CompileOptions options = options_of(request);
  options.verify = true;
  std::vector<std::string> passes;
  for (const std::string& name : request.passes)
    std::ranges::copy(name == "all" ? default_pipeline() : std::vector{name},
                      std::back_inserter(passes));
  // A file is written with every constant in full, where zeros would pass for the real values.
  const Digests digests = request.outputs.empty() ? Digests::AsZeros : Digests::Refuse;
  const std::unique_ptr<Graph> graph = run_passes(*read_graph(request, digests), passes, options);
  if (request.outputs.empty()) return fmt::print("{}", to_text(*graph));
  const std::string text = to_text(*graph, Detail::Complete);
  write_file_atomically(request.outputs[0], {std::as_bytes(std::span(text))});
}

}  // namespace supple::cli
