#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "driver/driver.h"
#include "python/bindings.h"
#include "python/exchange.h"
#include "runtime/module.h"

namespace nb = nanobind;

namespace supple::python {
namespace {

using runtime::Refusal;
using runtime::Tensor;

class NativeModule {
 public:
  NativeModule(std::optional<int> threads, std::string target,
               const std::optional<std::filesystem::path>& path)
      : module_(path ? runtime::Module::load(*path) : std::make_unique<runtime::Module>()) {
    options_.target = std::move(target);
    if (threads) options_.threads = *threads;
    if (!options_.target.empty()) find_target(options_.target);
  }

  const runtime::Module& module() const { return *module_; }

  void add(const Graph& graph, const std::string& convention, const std::string& default_target) {
    if (options_.target.empty()) options_.target = default_target;
    const nb::gil_scoped_release unlocked;
    Compiled compiled = compile(graph, options_);
    compiled.plan.convention = convention;
    module_->add_variant(std::move(compiled.plan), compiled.blobs);
  }

  /// Lets `call_directly` use a variant whose arguments and results are just its tensors.
  void allow_direct_calls(size_t variant, bool returns_tuple) {
    direct_.at(direct_count_++) = {variant, returns_tuple};
  }

  /// The hot path. Returns None if the call needs Python's help.
  nb::object call_directly(const nb::tuple& arguments) const {
    const size_t count = direct_count_;
    BorrowedTensors inputs(arguments.size());
    for (const nb::handle argument : arguments) {
      if (!is_tensor(argument)) return nb::none();
      try {
        inputs.add(argument);
      } catch (const InputError&) {
        return nb::none();  // It may be complex.
      }
    }
    std::vector<Tensor> outputs;
    for (size_t i = 0; i < count && !inputs.views().empty(); ++i) {
      if (run(direct_[i].variant, inputs, outputs, 0)) continue;
      if (!direct_[i].returns_tuple) return to_python(std::move(outputs[0]), inputs.api());
      return nb::tuple(to_list(outputs, inputs.api()));
    }
    return nb::none();
  }

  /// Returns the outputs, or a Refusal. With no tensor among the inputs, they are `tensor_type`s.
  nb::object call(size_t variant, const nb::list& leaves, nb::handle tensor_type,
                  uint64_t seed) const {
    BorrowedTensors inputs(leaves.size());
    bool any_tensor = false;
    for (const nb::handle leaf : leaves) {
      inputs.add(leaf);
      any_tensor |= is_tensor(leaf);
    }
    std::vector<Tensor> outputs;
    if (std::optional<Refusal> refusal = run(variant, inputs, outputs, seed))
      return nb::cast(std::move(*refusal));
    return to_list(outputs, any_tensor ? inputs.api() : exchange_api_of(tensor_type));
  }

 private:
  struct Direct {
    size_t variant;
    bool returns_tuple;
  };

  std::optional<Refusal> run(size_t variant, const BorrowedTensors& inputs,
                             std::vector<Tensor>& outputs, uint64_t seed) const {
    runtime::RunOptions options{options_.threads, seed};
    inputs.adapt(options);
    const nb::gil_scoped_release unlocked;
    return module_->try_run(variant, inputs.views(), outputs, options);
  }

  static nb::list to_list(std::vector<Tensor>& outputs, const ExchangeApi* api) {
    nb::list results;
    for (Tensor& output : outputs) results.append(to_python(std::move(output), api));
    return results;
  }

  std::unique_ptr<runtime::Module> module_;
  CompileOptions options_;

  std::array<Direct, runtime::Module::kMaxVariants> direct_{};
  size_t direct_count_ = 0;
};

void save(const NativeModule& self, const std::filesystem::path& path, const nb::dict& state) {
  BorrowedTensors tensors(state.size());
  std::map<std::string, runtime::TensorView> views;
  for (const auto [name, tensor] : state) {
    tensors.add(tensor);
    views[nb::cast<std::string>(name)] = tensors.views().back();
  }
  const nb::gil_scoped_release unlocked;
  self.module().save(path, views);
}

const format::VariantT& plan_of(const NativeModule& self, size_t variant) {
  return self.module().variant(variant).plan();
}

}  // namespace

void bind_module(nb::module_& scope) {
  nb::class_<Refusal>(scope, "Refusal")
      .def_prop_ro("is_assumption",
                   [](const Refusal& self) { return self.kind == Refusal::Kind::Assumption; })
      .def_prop_ro("is_signature",
                   [](const Refusal& self) { return self.kind == Refusal::Kind::Signature; })
      .def_prop_ro("message", [](const Refusal& self) { return to_str(self.message); });
  scope.def("describe_refusals", [](const std::vector<Refusal>& refusals) {
    return to_str(runtime::describe_refusals(refusals));
  });
  scope.attr("max_threads") = runtime::kMaxThreads;
  scope.attr("max_variants") = runtime::Module::kMaxVariants;

  nb::class_<NativeModule>(scope, "Module")
      .def(nb::init<std::optional<int>, std::string, const std::optional<std::filesystem::path>&>(),
           nb::arg("threads").none(), nb::arg("target"), nb::arg("path").none())
      .def("add_graph", &NativeModule::add, nb::arg(), nb::arg(), nb::arg("default_target") = "cpu")
      .def("allow_direct_calls", &NativeModule::allow_direct_calls)
      .def("call_directly", &NativeModule::call_directly)
      .def("call", &NativeModule::call, nb::arg(), nb::arg(), nb::arg(), nb::arg("seed") = 0)
      .def("save", save)
      .def("is_random", [](const NativeModule& self,
                           size_t variant) { return self.module().variant(variant).is_random(); })
      .def("state_count", [](const NativeModule& self,
                             size_t variant) { return plan_of(self, variant).state_inputs; })
      .def("explain", [](const NativeModule& self) { return to_str(self.module().explain()); })
      .def("variant_count", [](const NativeModule& self) { return self.module().variant_count(); })
      .def("signature", [](const NativeModule& self,
                           size_t variant) { return to_str(plan_of(self, variant).signature); })
      .def("convention", [](const NativeModule& self,
                            size_t variant) { return to_str(plan_of(self, variant).convention); })
      .def("output_count",
           [](const NativeModule& self, size_t variant) {
             return std::ranges::count_if(plan_of(self, variant).outputs, [](const auto& output) {
               return output->updates_input < 0;
             });
           })
      .def("input_names", [](const NativeModule& self, size_t variant) {
        nb::list names;
        for (const auto& input : plan_of(self, variant).inputs) names.append(to_str(input->name));
        return names;
      });
}

}  // namespace supple::python
