#pragma once

#include <nanobind/nanobind.h>

#include "runtime/executor.h"

/// Passes tensors to and from PyTorch and NumPy with no copy, and without linking either.
namespace supple::python {

struct ExchangeApi;

/// The arguments of one call. They stay valid while this, and the Python objects, live.
class BorrowedTensors {
 public:
  explicit BorrowedTensors(size_t capacity);
  BorrowedTensors(const BorrowedTensors&) = delete;
  BorrowedTensors& operator=(const BorrowedTensors&) = delete;
  ~BorrowedTensors();

  /// Takes a tensor, an array, or a Python int or float as a scalar. Throws InputError.
  void add(nanobind::handle object);
  std::span<const runtime::TensorView> views() const { return views_; }
  /// How to make tensors of the first PyTorch argument's kind; null if there was none.
  const ExchangeApi* api() const { return api_; }
  /// If they are on a GPU, makes a call use their stream and their allocator.
  void adapt(runtime::RunOptions& options) const;

 private:
  void add_tensor(nanobind::handle object, const ExchangeApi& api);
  void add_array(nanobind::handle object);
  std::span<const int64_t> keep(const int64_t* values, size_t count, int64_t scale);

  std::vector<runtime::TensorView> views_;
  std::vector<int64_t> numbers_;  // shapes, strides and scalars; it never grows past its reserve
  std::vector<Py_buffer> buffers_;
  std::vector<nanobind::object> copies_;
  int device_ = runtime::kHost;
  const ExchangeApi* api_ = nullptr;
};

/// DLPack's C interface, if the type has it, as PyTorch's tensors do.
const ExchangeApi* exchange_api_of(nanobind::handle type);
/// Whether it is a PyTorch tensor or a NumPy array, rather than a number or a container.
bool is_tensor(nanobind::handle object);

/// A tensor made through `api`, or a NumPy array if that is null.
nanobind::object to_python(runtime::Tensor tensor, const ExchangeApi* api);

/// Any bytes as a str. Those that are not UTF-8 are shown as escapes.
nanobind::str to_str(std::string_view text);

}  // namespace supple::python
