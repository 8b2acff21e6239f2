#include "frontend/mlir/onnx_dialect.h"

#include <set>

#include "frontend/mlir/elements.h"
#include "frontend/mlir/torch_syntax.h"
#include "frontend/onnx/import.h"

namespace supple::mlir {
namespace {

using Kind = Attribute::Kind;

constexpr std::string_view kOperator = "onnx.", kAttribute = "torch.onnx.", kFunctions = "func";

onnx::Opsets opsets_of(const Operation& function) {
  onnx::Opsets opsets;
  if (const Attribute* version = function.attributes.find("torch.onnx_meta.opset_version"))
    opsets[""] = version->integer();
  if (const Attribute* others = function.attributes.find("torch.onnx_meta.opset_versions")) {
    for (const Attribute& each : others->items) opsets[each.name] = each.integer();
  }
  return opsets;
}

class Converter {
 public:
  explicit Converter(const Module& module) : module_(module) {
    names_.reserve(module.values.size());
    for (const ValueInfo& value : module.values) names_.push_back(value.name);
    std::ranges::copy(onnx::supported_operators(), std::inserter(supported_, supported_.end()));
  }

  onnx::Model run(const Operation& function) && {
    refuse_unsupported(module_, function, [](std::string_view name) {
      return name.starts_with(kOperator) || name == "constant.none" || name == "func.call" ||
             name == "vtensor.literal" || name == "tensor_static_info_cast";
    });
    model_.opsets = opsets_of(function);
    const Region& top = function.regions[0];
    std::vector<onnx::Declaration> inputs = declare_arguments(module_, top);
    for (size_t i = 0; i < inputs.size(); ++i) names_[top.arguments[i]] = inputs[i].name;
    model_.body = body(function, top);
    model_.body.inputs = std::move(inputs);
    module_.walk(function, [&](const Operation& call) {
      if (call.name != "func.call") return;
      const auto [added, is_new] = model_.functions.try_emplace(
          {fmt::format("{}.{}", kFunctions, call.get("callee").text), ""});
      if (!is_new) return;
      const Operation& callee = module_.callee(call);
      added->second = {body(callee, callee.regions[0]), {}, opsets_of(callee)};
    });
    return std::move(model_);
  }

 private:
  onnx::Body body(const Operation& holder, const Region& region) {
    const Operation& last = terminator(module_, holder, region);
    onnx::Body result;
    for (const ValueId id : region.arguments) result.inputs.push_back({names_[id]});
    for (const Operation& operation : region.operations) {
      if (&operation == &last) break;
      const std::string_view name = operator_name(operation);
      const Attribute* value = name == "vtensor.literal" ? &operation.get("value")
                               : name == "onnx.Constant"
                                   ? operation.attributes.find("torch.onnx.value")
                                   : nullptr;
      if (name == "constant.none") {
        for (const ValueId id : operation.results) names_[id].clear();
      } else if (value != nullptr && operation.results.size() == 1) {
        if (module_.values[operation.results[0]].is_used)
          result.initializers.emplace_back(tensor(*value)).name = names_[operation.results[0]];
      } else {
        result.operators.push_back(node(operation));
      }
    }
    for (const ValueId id : last.operands) result.outputs.push_back({names_[id]});
    return result;
  }

  onnx::Operator node(const Operation& operation) {
    onnx::Operator result;
    result.location = module_.place_of(operation);
    for (const ValueId id : operation.operands) result.inputs.push_back(names_[id]);
    for (const ValueId id : operation.results) {
      // A result whose type could not be inferred is also declared as none.
      const ValueInfo& value = module_.values[id];
      result.outputs.push_back(!value.is_used && value.type.name == "!torch.none" ? ""
                                                                                  : names_[id]);
    }
    const std::string_view name = operator_name(operation);
    if (name == "func.call") {
      result.domain = kFunctions;
      result.type = operation.get("callee").text;
      return result;
    }
    result.type = name.starts_with(kOperator) ? name.substr(kOperator.size()) : "Identity";
    for (const Attribute& each : operation.attributes.items) {
      if (each.name.starts_with(kAttribute))
        add(each, result.attributes[each.name.substr(kAttribute.size())]);
    }
    // The regions are in the alphabetical order of the attributes that they were.
    const std::vector<std::string> keys =
        result.type == "If" ? std::vector<std::string>{"else_branch", "then_branch"}
                            : std::vector<std::string>{"body"};
    for (size_t i = 0; i < std::min(keys.size(), operation.regions.size()); ++i)
      result.attributes[keys[i]].body =
          std::make_shared<onnx::Body>(body(operation, operation.regions[i]));
    result.domain = domain_of(result, operation);
    return result;
  }

  /// The text keeps the domains that the model imports, but not each operator's.
  std::string domain_of(const onnx::Operator& node, const Operation& operation) const {
    // Two standard operators share a name with one of Microsoft's that means something else.
    const auto second =
        operation.operands.size() > 1
            ? find_element_type(module_.values[operation.operands[1]].type.element())
            : std::nullopt;
    if ((node.type == "Attention" && node.attributes.contains("num_heads")) ||
        (node.type == "RotaryEmbedding" && second && second->kind != NumberKind::Float))
      return "com.microsoft";
    if (supported_.contains(node.type)) return "";
    for (const auto& [domain, version] : model_.opsets) {
      if (supported_.contains(domain + "." + node.type)) return domain;
    }
    // `iree-import-onnx --clear-domain` leaves no trace of it.
    return supported_.contains("com.microsoft." + node.type) ? "com.microsoft" : "";
  }

  void add(const Attribute& attribute, onnx::Attribute& into) const {
    if (attribute.kind == Kind::Dense || attribute.kind == Kind::Resource) {
      into.tensor = tensor(attribute);
    } else if (attribute.kind == Kind::String) {
      into.text = attribute.text;
    } else if (attribute.kind == Kind::List) {
      for (const Attribute& item : attribute.items)
        item.kind == Kind::String ? into.texts.push_back(item.text) : add(item, into);
    } else {
      try {
        attribute.is_real() ? into.reals.push_back(static_cast<float>(attribute.real()))
                            : into.integers.push_back(attribute.integer());
      } catch (const CompileError& error) {
        module_.fail_at(attribute.position, error.what());
      }
    }
  }

  onnx::Tensor tensor(const Attribute& attribute) const {
    auto data = std::make_shared<Data>(module_.elements(attribute));
    const std::vector<int64_t> shape = attribute.type.sizes();
    return {"",
            onnx_element_type(attribute.type.element()),
            {shape.begin(), shape.end()},
            std::move(data)};
  }

  const Module& module_;
  std::vector<std::string> names_;  // of the values; none has an empty one
  std::set<std::string_view> supported_;
  onnx::Model model_;
};

}  // namespace

bool holds_onnx(const Module& module, const Operation& function) {
  bool found = false;
  module.walk(function, [&](const Operation& operation) {
    found |= operation.name == "torch.operator" && operator_name(operation).starts_with(kOperator);
  });
  return found;
}

onnx::Model to_onnx(const Module& module, const Operation& function) {
  return Converter(module).run(function);
}

}  // namespace supple::mlir
