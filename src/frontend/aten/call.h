#pragma once

#include <map>

#include "frontend/aten/tensor.h"

namespace supple::aten {

/// A Python number, perhaps symbolic.
struct Number {
  enum class Kind : uint8_t { Bool, Integer, Real };
  Kind kind;
  Size value;  // the bits, for a real

  Real real() const { return kind == Kind::Real ? Real::from_bits(value) : Real::of(value); }
  Value as(Graph& graph, DType dtype) const {
    return kind == Kind::Real ? ops::scalar(graph, dtype, real())
                              : ops::scalar(graph, dtype, value);
  }
};

/// A complex tensor, as the real one with a last axis of 2 that `view_as_real` gives.
struct Complex {
  Tensor pairs;
};
struct ComplexNumber {
  double re, im;
};

/// An argument or a result. Devices, layouts, memory formats and complex types are strings.
struct Argument {
  using List = std::vector<Argument>;
  std::variant<std::monostate, Tensor, Number, DType, std::string, List, Complex, ComplexNumber>
      content;

  Argument() = default;
  // NOLINTBEGIN(google-explicit-constructor)
  Argument(Value value) : content(Tensor(value)) {}
  Argument(Size size) : content(Number{Number::Kind::Integer, size}) {}
  template <class T>
    requires std::is_constructible_v<decltype(content), T> && (!std::is_same_v<T, Value>)
  Argument(T item) : content(std::move(item)) {}
  // NOLINTEND(google-explicit-constructor)

  bool is_none() const { return content.index() == 0; }
  template <class T>
  const T* find() const {
    return std::get_if<T>(&content);
  }
  /// Throws CompileError if it is something else.
  template <class T>
  const T& as() const {
    if (find<T>() == nullptr) throw CompileError("this form of the operator is not supported");
    return *find<T>();
  }
  /// A tensor or a number, converted.
  Value value(Graph& graph, DType dtype) const;
  Size size() const;
};

using Arguments = std::map<std::string, Argument, std::less<>>;

/// One operator's arguments by their names in its schema, so one table entry serves all overloads.
/// An argument that the overload lacks is None.
class Call {
 public:
  Call(Graph& graph, const Arguments& arguments) : graph(graph), arguments_(arguments) {}

  const Argument& operator[](std::string_view name) const;
  bool has(std::string_view name) const { return !(*this)[name].is_none(); }

  /// Schemas call the first tensor `self` or `input`.
  const Argument& first() const { return (*this)[has("self") ? "self" : "input"]; }
  const Tensor& self() const { return first().as<Tensor>(); }
  Value x() const { return self().read(); }
  /// No value if the argument is None.
  Value tensor(std::string_view name) const {
    return has(name) ? (*this)[name].as<Tensor>().read() : Value();
  }
  const Argument::List& list(std::string_view name) const {
    return (*this)[name].as<Argument::List>();
  }

  Size size(std::string_view name, Size otherwise = 0) const {
    return has(name) ? (*this)[name].size() : otherwise;
  }
  /// A single number counts as a list of one.
  Sizes sizes(std::string_view name) const;
  /// One size for each of `count` axes, from a list of that length or of one.
  Sizes per_axis(std::string_view name, size_t count, const Sizes& otherwise) const;

  /// These need the number itself, so a symbolic one is assumed to stay as in the example.
  int64_t integer(std::string_view name, int64_t otherwise = 0) const {
    return pin(graph, size(name, otherwise));
  }
  std::vector<int64_t> integers(std::string_view name) const;
  bool flag(std::string_view name) const { return integer(name) != 0; }
  double real(std::string_view name, double otherwise) const;
  int axis(std::string_view name, int64_t otherwise = 0) const {
    return normalize_axis(integer(name, otherwise), self().rank());
  }

  std::string text(std::string_view name) const {
    return has(name) ? (*this)[name].as<std::string>() : "";
  }
  DType dtype(DType otherwise) const {
    return has("dtype") ? (*this)["dtype"].as<DType>() : otherwise;
  }

  /// The order that the memory format asks for, given the name of the default one.
  Axes memory_order(std::string_view otherwise) const;

  /// The example's value of `size`, with a check that later calls have it too.
  static int64_t pin(Graph& graph, Size size) { return graph.pin(size); }

  Graph& graph;

 private:
  const Arguments& arguments_;
};

/// PyTorch's `result_type`: a number or a tensor of rank 0 counts only if it is of a higher kind.
DType result_type(const std::vector<Argument>& operands);
inline DType float_type(DType dtype) { return is_float(dtype) ? dtype : DType::F32; }

/// Operators on images keep a channels-last layout.
Tensor laid_out_like_input(const Call& c, Value result);

using Table = std::map<std::string_view, std::function<Argument(const Call&)>>;

// Each is defined in the file of its name.
Table pointwise_operators();
Table view_operators();
Table creation_operators();
Table indexing_operators();
Table reduction_operators();
Table network_operators();
Table normalization_operators();
Table scatter_operators();
Table statistics_operators();
Table linear_algebra_operators();
Table gradient_operators();
Table resampling_operators();
Table sorting_operators();
Table random_operators();
Table recurrent_operators();
Table complex_operators();
Table fourier_operators();

}  // namespace supple::aten
