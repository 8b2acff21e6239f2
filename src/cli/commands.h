#pragma once

#include <string>
#include <vector>

namespace supple::cli {

/// What the command line asked for. Each command reads the fields that it has options for.
struct Request {
  std::string model, target, function, reproducer;
  std::vector<std::string> inputs, outputs, passes;
  int threads = 0;
  double seconds = 1;
  bool print_before = false, print_after = false, profile = false;
  bool ignore_dimension_names = false, demote_integers = false;
};

/// These throw supple::Error for a model or an input that is refused.
void compile_command(const Request& request);
void run_command(const Request& request);
void bench_command(const Request& request);
void inspect_command(const Request& request);
void opt_command(const Request& typed);

}  // namespace supple::cli
