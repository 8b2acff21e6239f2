#include "cpu/codegen.h"

#include "cpu/kernels.h"
#include "kernel/unit.h"

namespace supple::cpu {

Program generate(const std::vector<Step>& steps, const Target& target) {
  using enum kernel::Parameter;
  kernel::Unit unit(target.triple, target.cpu);
  Tiles tiles(unit, target);
  Program program{{}, std::vector<Launch>(steps.size())};
  std::vector<kernel::Function> functions;
  for (size_t i = 0; i < steps.size(); ++i) {
    if (!steps[i].kernel) continue;
    functions.push_back(unit.define({Address, Integer, Integer, Address}, [&](Builder& builder) {
      Frame frame(builder, *steps[i].kernel, target, tiles);
      std::visit([&](const auto& form) { emit(frame, form); }, frame.kernel.form);
      program.launches[i] = std::move(frame.launch);
    }));
  }
  const kernel::Code code = unit.compile(functions);
  program.code = code.image;
  for (size_t i = 0, next = 0; i < steps.size(); ++i) {
    if (steps[i].kernel) program.launches[i].entry = code.entries[next++];
  }
  return program;
}

}  // namespace supple::cpu
