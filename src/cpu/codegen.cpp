#include "cpu/codegen.h"

#include "cpu/kernels.h"
#include "kernel/unit.h"

namespace supple::cpu {

codegen::Program generate(const std::vector<const Kernel*>& kernels, const Target& target) {
  using enum kernel::Parameter;
  kernel::Unit unit(target.triple, target.cpu);
  Tiles tiles(unit, target);
  codegen::Program program{{}, std::vector<std::vector<codegen::Launch>>(kernels.size())};
  std::vector<kernel::Function> functions;
  for (size_t i = 0; i < kernels.size(); ++i) {
    const Kernel& kernel = *kernels[i];
    if (const auto* call = std::get_if<LibraryCall>(&kernel.form)) {
      program.launches[i].push_back(routine_launch(kernel, *call));
      continue;
    }
    const auto define = [&](Size when, const std::function<void(Frame&)>& body) {
      if (when == 0) return;
      functions.push_back(unit.define({Address, Integer, Integer, Address}, [&](Builder& builder) {
        Frame frame(builder, kernel, target, tiles);
        body(frame);
        frame.launch.tasks = select(when, frame.launch.tasks, 0);
        program.launches[i].push_back(std::move(frame.launch));
      }));
    };
    const auto* product = std::get_if<Product>(&kernel.form);
    const Size by_winograd =
        product != nullptr && product->winograd_panels ? winograd_repays(kernel) : 0;
    define(by_winograd, [&](Frame& frame) { emit_winograd(frame, *product); });
    define(negate(by_winograd), [&](Frame& frame) {
      std::visit(
          [&](const auto& form) {
            if constexpr (requires { emit(frame, form); }) emit(frame, form);
          },
          kernel.form);
    });
  }
  const kernel::Code code = unit.compile(functions);
  program.code = code.image;
  program.set_entries(code.entries);
  return program;
}

}  // namespace supple::cpu
