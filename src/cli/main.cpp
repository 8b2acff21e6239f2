#include <CLI/CLI.hpp>
#include <csignal>

#include "cli/commands.h"
#include "driver/driver.h"

namespace {

using namespace supple;
using namespace supple::cli;

constexpr int kRefused = 1, kWrongUsage = 2;

/// So that a command line written for `iree-compile` works.
void declare_iree_options(CLI::App& command, Request& request) {
  CLI::App* group = command.add_option_group("Spellings from IREE");
  using Targets = std::map<std::string, std::string>;
  const auto choice = [&](const char* name, const Targets& targets) {
    group
        ->add_option_function<std::string>(name,
                                           [&request, targets](const std::string& given) {
                                             if (!targets.at(given).empty())
                                               request.target = targets.at(given);
                                           })
        ->check(CLI::IsMember(targets));
  };
  choice("--iree-hal-target-backends", {{"llvm-cpu", ""}, {"cuda", "cuda"}});
  choice("--iree-hal-target-device", {{"local", ""}, {"llvm-cpu", ""}, {"cuda", "cuda"}});
  choice("--iree-hal-local-target-device-backends", {{"llvm-cpu", ""}});
  choice("--iree-llvmcpu-target-cpu",
         {{"host", ""}, {"x86-64-v3", "avx2"}, {"x86-64-v4", "avx512"}});
  choice("--iree-llvmcpu-target-cpu-features", {{"host", ""}});
  choice("--iree-input-type", {{"auto", ""}, {"onnx", ""}, {"torch", ""}});
  group->add_flag("--iree-input-demote-i64-to-i32", request.demote_integers,
                  "take and return 32-bit integers in place of 64-bit ones");
  group->add_flag("--mlir-print-ir-before-all", request.print_before, "--print-ir-before-all");
  group->add_flag("--mlir-print-ir-after-all", request.print_after, "--print-ir-after-all");
  group->add_flag_callback(
      "--mlir-disable-threading", [&request] { request.threads = 1; }, "--threads 1");
  group->add_option("--mlir-pass-pipeline-crash-reproducer", request.reproducer, "--reproducer");
}

/// In reverse, as CLI11 wants them. LLVM's tools take a long option after one dash too.
std::vector<std::string> arguments_of(int argc, char** argv) {
  std::vector<std::string> arguments;
  for (int i = argc - 1; i > 0; --i) {
    std::string& argument = arguments.emplace_back(argv[i]);
    if (argument.starts_with("-mlir-") || argument.starts_with("-iree-")) argument.insert(0, "-");
  }
  return arguments;
}

void declare_commands(CLI::App& app, Request& request) {
  const auto list = [](CLI::App* sub, const char* name, std::vector<std::string>& into,
                       const std::string& summary) {
    return sub->add_option(name, into, summary)->allow_extra_args(false);
  };
  const auto command = [&](const char* name, const char* summary, const char* model,
                           void (*action)(const Request&)) {
    CLI::App* sub =
        app.add_subcommand(name, summary)->callback([&request, action] { action(request); });
    sub->add_option("model", request.model, model)->required();
    list(sub, "-i,--input", request.inputs,
         "a .npy, .npz or .pb file, or a literal like \"2x2xf32=[1 2][3 4]\"; give\nthem in order, "
         "or each after name=. A model that is compiled takes\nthem as its example.");
    sub->add_option("--function", request.function, "which function of MLIR text to compile");
    sub->add_option("--target", request.target,
                    "cpu (this machine's best), avx512, avx2, neon or cuda");
    sub->add_option("--threads", request.threads, "by default, all cores")
        ->check(CLI::Range(1, runtime::kMaxThreads));
    sub->add_flag("--ignore-dimension-names", request.ignore_dimension_names,
                  "let ONNX dimensions that share a name differ in size");
    sub->add_flag("--print-ir-before-all", request.print_before,
                  "print the graph to stderr before each pass");
    sub->add_flag("--print-ir-after-all", request.print_after,
                  "print the graph to stderr after each pass");
    sub->add_option("--reproducer", request.reproducer,
                    "if a pass fails, write a file for `supple opt` to replay");
    declare_iree_options(*sub, request);
    return sub;
  };
  const char* const source = "an .onnx or .mlir file, or IR text in an .ir file";
  const char* const module = "a .supple module, or a model to compile first";

  list(command("compile", "Compile a model into a module", source, compile_command), "-o,--output",
       request.outputs, "by default, the model's path with .supple")
      ->expected(1);

  CLI::App* run = command("run", "Call a module once", module, run_command);
  list(run, "-o,--output", request.outputs,
       "a .npy file to write; give one for each output, in order");

  CLI::App* bench = command("bench", "Time repeated calls", module, bench_command);
  bench->add_option("--seconds", request.seconds, "how long to keep calling")
      ->check(CLI::PositiveNumber);
  bench->add_flag("--profile", request.profile, "also time each kernel");

  command("inspect", "Show a module's signature, checks and kernels", module, inspect_command);

  CLI::App* opt = command("opt", "Run passes, and print the IR", source, opt_command);
  std::vector<std::string> names = {"all"};
  std::string summary = "a pass to run, in the order given:\nall: the whole pipeline";
  for (const Pass& pass : all_passes()) {
    names.emplace_back(pass.name);
    summary += fmt::format("\n{}: {}", pass.name, pass.summary);
  }
  list(opt, "-p,--pass", request.passes, summary)
      ->delimiter(',')
      ->check(CLI::IsMember(names).description(""));
  list(opt, "-o,--output", request.outputs, "write here, with every constant in full")->expected(1);
}

int run_program(int argc, char** argv) {
  CLI::App app("Compiles a model once, and runs it at any shape.", "supple");
  app.set_version_flag("--version", "supple " SUPPLE_VERSION);
  app.require_subcommand(1);
  Request request;
  declare_commands(app, request);
  try {
    app.parse(arguments_of(argc, argv));
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kWrongUsage;
  }
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  // A file size limit should give an error, not end the process.
  std::signal(SIGXFSZ, SIG_IGN);
  try {
    const int status = run_program(argc, argv);
    if (std::fflush(stdout) != 0) throw Error("cannot write to standard output");
    return status;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "supple: %s\n", error.what());
    return kRefused;
  }
}
