#include <set>

#include "frontend/aten/complex.h"
#include "frontend/aten/dispatch.h"

namespace supple::aten {
namespace {

using List = Argument::List;
using Names = std::set<std::string_view>;

/// These move or add elements, and so work on each part alone.
bool is_linear(std::string_view name) {
  // clang-format off
  static const Names names = {
      "_to_copy", "add", "cat", "constant_pad_nd", "copy", "cumsum", "diagonal_scatter",
      "embedding", "empty", "empty_like", "fft_fftshift", "fft_ifftshift", "fill", "flip", "full",
      "full_like", "gather", "index", "index_add", "index_copy", "index_fill", "index_put",
      "index_select", "masked_fill", "masked_scatter", "masked_select", "mean", "neg", "new_empty",
      "new_full", "new_zeros", "pad", "repeat", "repeat_interleave", "roll", "rsub",
      "scalar_tensor", "scatter", "scatter_add", "select_scatter", "slice_scatter", "stack", "sub",
      "sum", "take", "take_along_dim", "to", "trace", "tril", "triu", "type_as", "where", "zero",
      "zeros", "zeros_like"};
  // clang-format on
  return names.contains(name) || (name.ends_with("_copy") && name != "as_strided_copy");
}

/// The arguments in which linear operators take elements, rather than positions or options.
bool holds_elements(std::string_view key) {
  static const Names keys = {"a",      "fill_value", "input", "other",   "s",      "self",
                             "source", "src",        "value", "tensors", "values", "weight"};
  return keys.contains(key);
}

/// These are linear in each operand alone.
bool is_product(std::string_view name) {
  static const Names names = {"bmm", "dot", "einsum", "matmul", "mm", "mv", "outer"};
  return names.contains(name);
}

/// These need only the shape of a complex operand, and give no imaginary part.
bool is_real_valued(std::string_view name) {
  static const Names names = {
      "_assert_tensor_metadata", "eye", "new_ones", "ones", "ones_like", "sym_numel", "sym_size"};
  return names.contains(name);
}

bool is_complex(const Argument& argument) {
  if (const auto* list = argument.find<List>()) return std::ranges::any_of(*list, is_complex);
  return argument.find<Complex>() != nullptr || argument.find<ComplexNumber>() != nullptr;
}

[[noreturn]] void refuse() {
  throw CompileError("this operator, or this form of it, is not supported for complex numbers");
}

Argument part_of(const Argument& argument, bool imaginary) {
  if (const auto* list = argument.find<List>()) {
    List parts = *list;
    for (Argument& each : parts) each = part_of(each, imaginary);
    return parts;
  }
  if (const auto* tensor = argument.find<Complex>()) {
    const ops::Complex z = ops::Complex::of_pairs(tensor->pairs.read());
    return imaginary ? z.im : z.re;
  }
  if (const auto* z = argument.find<ComplexNumber>())
    return Number{Number::Kind::Real, Real(imaginary ? z->im : z->re).bits()};
  if (!imaginary || argument.is_none()) return argument;
  if (const auto* number = argument.find<Number>()) return Number{number->kind, 0};
  return ops::Complex::of_real(argument.as<Tensor>().read()).im;
}

Argument on_part(Graph& graph, std::string_view name, Arguments arguments, bool imaginary) {
  for (auto& [key, argument] : arguments) {
    if (holds_elements(key)) argument = part_of(argument, imaginary);
    if (key != "dtype") continue;
    if (const auto part = part_type(argument)) argument = *part;
  }
  if (involves_complex(arguments)) refuse();
  return dispatch(graph, name, arguments);
}

/// Whether the result has a real type that the call chooses, and so drops the imaginary part.
bool gives_real(const Call& c, std::string_view name) {
  const Argument& model = name == "copy" ? c["self"] : c["other"];
  const bool follows_model = name == "copy" || name == "to" || name == "type_as";
  const auto* tensor = follows_model ? model.find<Tensor>() : nullptr;
  const auto* dtype = c["dtype"].find<DType>();
  // Truth depends on both parts.
  if ((tensor != nullptr && tensor->dtype() == DType::Bool) ||
      (dtype != nullptr && *dtype == DType::Bool && !name.ends_with("_like") &&
       !name.starts_with("new_")))
    refuse();
  return tensor != nullptr || dtype != nullptr;
}

Argument joined(const Argument& real, const Argument& imaginary) {
  if (const auto* list = real.find<List>()) {
    List all = *list;
    for (size_t i = 0; i < all.size(); ++i) all[i] = joined(all[i], imaginary.as<List>()[i]);
    return all;
  }
  const auto& first = real.as<Tensor>();
  require_part_type(first.dtype());
  Axes order = first.memory_order();
  order.push_back(first.rank());
  return Complex{Tensor(ops::Complex{first.read(), imaginary.as<Tensor>().read()}.pairs(), order)};
}

Argument by_parts(Graph& graph, std::string_view name, const Arguments& arguments) {
  const Call call(graph, arguments);
  if (call.has("reduce") || (name == "view_copy" && call.has("dtype"))) refuse();
  Argument real = on_part(graph, name, arguments, false);
  if (real.is_none() || real.find<Number>() != nullptr || gives_real(call, name)) return real;
  return joined(real,
                is_real_valued(name) ? part_of(real, true) : on_part(graph, name, arguments, true));
}

/// f(a + ib, ...) = f(a, ...) + i f(b, ...), for each complex operand from `next` on.
ops::Complex multiply_out(const std::function<Value()>& product, std::span<Argument* const> next) {
  if (next.empty()) return {product(), {}};
  const Argument whole = *next[0];
  const auto with_part = [&](bool imaginary) {
    *next[0] = part_of(whole, imaginary);
    return multiply_out(product, next.subspan(1));
  };
  const ops::Complex a = with_part(false), b = with_part(true);
  *next[0] = whole;
  return a.im ? ops::Complex{a.re - b.im, a.im + b.re} : ops::Complex{a.re, b.re};
}

Complex product_of(Graph& graph, std::string_view name, Arguments arguments) {
  std::vector<Argument*> operands;
  for (auto& [key, argument] : arguments) {
    auto* const list = std::get_if<List>(&argument.content);
    for (Argument& each : list != nullptr ? std::span(*list) : std::span(&argument, 1)) {
      if (is_complex(each)) operands.push_back(&each);
      if (each.find<Tensor>() != nullptr && name != "outer" && name != "einsum")
        throw CompileError("both operands must be complex, or both real");
    }
  }
  constexpr size_t kMostOperands = 6;  // Each one doubles the work.
  if (operands.empty() || operands.size() > kMostOperands) refuse();
  const auto product = [&] { return dispatch(graph, name, arguments).as<Tensor>().read(); };
  return complex_tensor(multiply_out(product, operands).pairs());
}

Argument compute(Graph& graph, std::string_view name, const Arguments& arguments) {
  static const Table own = [] {
    Table merged = complex_arithmetic();
    for (const auto part : {complex_operators, fourier_operators}) merged.merge(part());
    return merged;
  }();
  Argument result;
  if (is_linear(name) || is_real_valued(name)) {
    result = by_parts(graph, name, arguments);
  } else if (is_product(name)) {
    result = product_of(graph, name, arguments);
  } else if (const auto found = own.find(name); found != own.end()) {
    result = found->second(Call(graph, arguments));
  } else {
    refuse();
  }
  for (const auto& [key, operand] : arguments) derive_layout(result, operand, false);
  return result;
}

Argument write_result(Graph& graph, const Argument& target, const Argument& result) {
  if (const auto* tensor = target.find<Complex>()) {
    tensor->pairs.write(parts_of(graph, result, tensor->pairs.dtype()).pairs());
  } else if (is_complex(result)) {
    throw CompileError("cannot write a complex result to a real tensor");
  } else {
    target.as<Tensor>().write(result.as<Tensor>().read());
  }
  return target;
}

}  // namespace

bool involves_complex(const Arguments& arguments) {
  return std::ranges::any_of(arguments, [](const auto& entry) {
    return is_complex(entry.second) || (entry.first == "dtype" && part_type(entry.second));
  });
}

Argument dispatch_complex(Graph& graph, std::string_view name, const Arguments& arguments) {
  const Call call(graph, arguments);
  if (call.has("out")) {
    Arguments operands = arguments;
    operands.erase("out");
    return write_result(graph, call["out"], dispatch(graph, name, operands));
  }
  if (std::optional<Argument> view = complex_view(graph, name, arguments)) return *view;
  if (!name.ends_with('_') || name.ends_with("__")) return compute(graph, name, arguments);
  name.remove_suffix(1);
  return write_result(graph, call["self"], compute(graph, name, arguments));
}

std::optional<DType> part_type(const Argument& dtype) {
  const auto* name = dtype.find<std::string>();
  if (name == nullptr || (*name != "complex64" && *name != "complex128")) return std::nullopt;
  return *name == "complex64" ? DType::F32 : DType::F64;
}

DType promoted_part_type(const std::vector<Argument>& operands) {
  return float_type(result_type(part_of(operands, false).as<List>()));
}

ops::Complex parts_of(Graph& graph, const Argument& operand, DType dtype) {
  return {part_of(operand, false).value(graph, dtype), part_of(operand, true).value(graph, dtype)};
}

void require_part_type(DType dtype) {
  if (dtype != DType::F32 && dtype != DType::F64)
    throw CompileError("complex numbers of {} parts are not supported", info(dtype).long_name);
}

Complex complex_tensor(Value pairs) {
  require_part_type(pairs.dtype());
  return {Tensor(pairs, build::identity_permutation(pairs.rank()))};
}

}  // namespace supple::aten
