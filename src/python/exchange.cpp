#include "python/exchange.h"

#include <nanobind/ndarray.h>

#include "base/error.h"
#include "graph/graph.h"

namespace nb = nanobind;

namespace supple::python {
namespace {

using DLTensor = nb::dlpack::dltensor;
using nb::dlpack::dtype_code;

/// DLPack 1.2's DLManagedTensorVersioned. Distributions still ship the header of 0.6.
struct ManagedTensor {
  std::array<uint32_t, 2> version = {1, 0};
  void* context = nullptr;
  void (*deleter)(ManagedTensor*) = nullptr;
  uint64_t flags = 0;
  DLTensor tensor;
};

/// Narrower codes are packed in DLPack, so they cannot be exchanged through it.
bool suits_dlpack(DType dtype) { return dtype <= DType::F8E8M0; }

nb::dlpack::dtype to_dlpack(DType dtype) {
  if (is_coded(dtype)) {
    constexpr int kFirstFloat8 = 10;  // DLPack has the 8-bit floats in our order
    const int position = static_cast<int>(dtype) - static_cast<int>(DType::F8E4M3FN);
    return {static_cast<uint8_t>(kFirstFloat8 + position), 8, 1};
  }
  constexpr std::array kCodes = {dtype_code::Bool, dtype_code::Int, dtype_code::UInt,
                                 dtype_code::Float};
  const dtype_code code =
      dtype == DType::BF16 ? dtype_code::Bfloat : kCodes[static_cast<size_t>(info(dtype).kind)];
  return {static_cast<uint8_t>(code), static_cast<uint8_t>(8 * byte_width(dtype)), 1};
}

std::optional<DType> from_dlpack(nb::dlpack::dtype dtype) {
  for (auto i = static_cast<int>(DType::F64); i >= 0; --i) {
    if (to_dlpack(static_cast<DType>(i)) == dtype) return static_cast<DType>(i);
  }
  for (auto i = static_cast<int>(DType::F8E4M3FN); suits_dlpack(static_cast<DType>(i)); ++i) {
    if (to_dlpack(static_cast<DType>(i)) == dtype) return static_cast<DType>(i);
  }
  return std::nullopt;
}

/// From the codes of Python's struct module.
std::optional<DType> from_format(std::string_view format, int64_t bytes) {
  if (format.find_first_of("@=<") == 0) format.remove_prefix(1);
  constexpr std::array<std::string_view, 4> kCodes = {"?", "bhilq", "BHILQ",
                                                      "efd"};  // by NumberKind
  for (size_t kind = 0; kind < kCodes.size() && format.size() == 1; ++kind) {
    if (kCodes[kind].find(format[0]) != std::string_view::npos)
      return dtype_of(static_cast<NumberKind>(kind), bytes);
  }
  return std::nullopt;
}

/// NumPy has these types only through the package ml_dtypes.
bool extends_numpy(DType dtype) { return dtype == DType::BF16 || is_coded(dtype); }

std::optional<DType> extended_type_of(nb::handle array) {
  const nb::object type = nb::getattr(array, "dtype", nb::none());
  if (!nb::getattr(type, "isnative", nb::none()).is(nb::bool_(true))) return std::nullopt;
  const std::optional<DType> dtype = dtype_named(nb::str(nb::handle(type)).c_str());
  return dtype && extends_numpy(*dtype) ? dtype : std::nullopt;
}

nb::object numpy_type(DType dtype) {
  const std::string name(info(dtype).long_name);
  try {
    return nb::module_::import_("ml_dtypes").attr(name.c_str());
  } catch (const nb::python_error&) {
    throw InputError("an output is {}, which NumPy lacks; install or upgrade ml_dtypes", name);
  }
}

std::string type_of(nb::handle object) {
  const std::string name = nb::type_name(object.type()).c_str();
  return nb::hasattr(object, "dtype")
             ? fmt::format("{} of {}", name,
                           nb::str(nb::handle(nb::getattr(object, "dtype"))).c_str())
             : name;
}

}  // namespace

/// DLPack 1.2's DLPackExchangeAPI.
struct ExchangeApi {
  std::array<uint32_t, 2> version;
  const void* previous;
  int (*allocate)(DLTensor* like, ManagedTensor** made, void* context,
                  void (*fail)(void*, const char*, const char*));
  const void* take;
  int (*to_object)(ManagedTensor* tensor, void** object);
  int (*borrow)(void* object, DLTensor* tensor);
  int (*current_stream)(int32_t device_type, int32_t device, void** stream);
};

const ExchangeApi* exchange_api_of(nb::handle type) {
  // The types are kept alive, so that their addresses stay theirs.
  static std::vector<std::pair<PyObject*, const ExchangeApi*>> known;
  for (const auto& [seen, api] : known) {
    if (seen == type.ptr()) return api;
  }
  const nb::object capsule = nb::getattr(type, "__dlpack_c_exchange_api__", nb::none());
  const ExchangeApi* api = nullptr;
  if (PyCapsule_IsValid(capsule.ptr(), "dlpack_exchange_api") != 0) {
    api =
        static_cast<const ExchangeApi*>(PyCapsule_GetPointer(capsule.ptr(), "dlpack_exchange_api"));
    if (api->version[0] != 1 || api->borrow == nullptr) api = nullptr;
  }
  constexpr size_t kMaxKnown = 64;
  if (known.size() < kMaxKnown) known.emplace_back(type.inc_ref().ptr(), api);
  return api;
}

bool is_tensor(nb::handle object) {
  return exchange_api_of(object.type()) != nullptr ||
         (PyObject_CheckBuffer(object.ptr()) != 0 && PyBytes_Check(object.ptr()) == 0 &&
          PyFloat_Check(object.ptr()) == 0);
}

BorrowedTensors::BorrowedTensors(size_t capacity) {
  views_.reserve(capacity);
  numbers_.reserve(capacity * 2 * kMaxRank);
}

BorrowedTensors::~BorrowedTensors() {
  for (Py_buffer& buffer : buffers_) PyBuffer_Release(&buffer);
}

std::span<const int64_t> BorrowedTensors::keep(const int64_t* values, size_t count, int64_t scale) {
  if (count > kMaxRank)
    throw InputError("input {} has {} dimensions, and the limit is {}", views_.size(), count,
                     kMaxRank);
  if (values == nullptr) return {};
  for (size_t i = 0; i < count; ++i) numbers_.push_back(values[i] * scale);
  return std::span(numbers_).last(count);
}

void BorrowedTensors::add(nb::handle object) {
  if (const ExchangeApi* api = exchange_api_of(object.type())) return add_tensor(object, *api);
  if (is_tensor(object)) return add_array(object);
  const bool is_real = PyFloat_Check(object.ptr()) != 0;
  int64_t bits = 0;
  if (is_real) bits = std::bit_cast<int64_t>(nb::cast<double>(object));
  if (!is_real && (PyLong_Check(object.ptr()) == 0 || !nb::try_cast(object, bits))) {
    throw InputError("input {} must be a tensor, an array or a 64-bit number, but is {}",
                     views_.size(), type_of(object));
  }
  views_.push_back({.data = &numbers_.emplace_back(bits),
                    .dtype = is_real ? DType::F64 : DType::I64,
                    .writable = false});
}

void BorrowedTensors::add_tensor(nb::handle object, const ExchangeApi& api) {
  DLTensor tensor;
  if (api.borrow(object.ptr(), &tensor) != 0) {
    const nb::python_error reason;
    const std::string text =
        nb::str(reason.value()).c_str();  // A backtrace follows the first line.
    throw InputError("input {} is not a dense tensor in memory: {}", views_.size(),
                     text.substr(0, text.find('\n')));
  }
  const std::optional<DType> dtype = from_dlpack(tensor.dtype);
  if (!dtype)
    throw InputError("input {} is {}, which is not supported", views_.size(), type_of(object));
  const bool on_gpu = tensor.device.device_type == nb::device::cuda::value;
  const size_t numbers_before = numbers_.size();
  const runtime::TensorView view{static_cast<char*>(tensor.data) + tensor.byte_offset,
                                 *dtype,
                                 keep(tensor.shape, tensor.ndim, 1),
                                 keep(tensor.strides, tensor.ndim, byte_width(*dtype)),
                                 true,
                                 on_gpu ? tensor.device.device_id : runtime::kHost};
  if ((!on_gpu && tensor.device.device_type != nb::device::cpu::value) ||
      (tensor.data == nullptr && view.count() > 0)) {
    throw InputError("input {} must be in the memory of the CPU or of a CUDA device",
                     views_.size());
  }
  // PyTorch may defer a negation, as in `z.conj().imag`, and DLPack cannot say so. Such a view
  // skips the real parts, which spares the usual tensor the cost of asking.
  if ((view.count() == 1 || !view.is_contiguous()) && nb::hasattr(object, "is_neg") &&
      nb::cast<bool>(object.attr("is_neg")())) {
    throw InputError("input {} has a pending negation; call resolve_neg() on it", views_.size());
  }
  if (on_gpu && !view.is_contiguous()) {
    // The runtime cannot gather on a GPU, and a write to this copy would be lost.
    numbers_.resize(numbers_before);
    add_tensor(copies_.emplace_back(object.attr("contiguous")()), api);
    views_.back().writable = false;
    return;
  }
  views_.push_back(view);
  if (on_gpu) device_ = view.device;
  if (api_ == nullptr) api_ = &api;
}

void BorrowedTensors::adapt(runtime::RunOptions& options) const {
  if (device_ == runtime::kHost) return;
  if (api_->current_stream(nb::device::cuda::value, device_, &options.stream) != 0)
    throw nb::python_error();
  // PyTorch's allocator knows when its streams are done with a block.
  options.allocate = [this](size_t size) {
    auto count = static_cast<int64_t>(size);
    DLTensor like{
        nullptr, {nb::device::cuda::value, device_}, 1, to_dlpack(DType::U8), &count, nullptr, 0};
    ManagedTensor* made = nullptr;
    if (api_->allocate(&like, &made, nullptr, [](void*, const char*, const char*) {}) != 0)
      throw std::bad_alloc();
    return Bytes(std::shared_ptr<ManagedTensor>(made, made->deleter), made->tensor.data, size);
  };
}

void BorrowedTensors::add_array(nb::handle object) {
  buffers_.reserve(views_.capacity());
  Py_buffer buffer;
  const auto borrow = [&](int flags) {
    const bool exported = PyObject_GetBuffer(object.ptr(), &buffer, flags) == 0;
    if (exported) buffers_.push_back(buffer);
    PyErr_Clear();
    return exported;
  };
  std::optional<DType> dtype;
  if (borrow(PyBUF_RECORDS_RO)) {
    dtype = from_format(buffer.format, buffer.itemsize);
  } else if (borrow(PyBUF_STRIDED_RO)) {  // The buffer protocol has no format for some types.
    dtype = extended_type_of(object);
    if (dtype && byte_width(*dtype) != buffer.itemsize) dtype.reset();
  }
  if (!dtype)
    throw InputError("input {} is {}, which is not supported", views_.size(), type_of(object));
  views_.push_back({buffer.buf, *dtype, keep(buffer.shape, buffer.ndim, 1),
                    keep(buffer.strides, buffer.ndim, 1), buffer.readonly == 0});
}

nb::object to_python(runtime::Tensor tensor, const ExchangeApi* api) {
  struct Owner {
    runtime::Tensor tensor;
    std::array<int64_t, kMaxRank> strides{};
    ManagedTensor managed{};
  };
  auto owner = std::make_unique<Owner>(Owner{std::move(tensor)});
  std::vector<int64_t>& shape = owner->tensor.shape;
  const DType dtype = owner->tensor.dtype;
  std::byte* const data = owner->tensor.bytes.data();
  if (api == nullptr) {
    const DType bits = dtype == DType::BF16 ? DType::U16 : is_coded(dtype) ? DType::U8 : dtype;
    const nb::capsule keeper(owner.release(),
                             [](void* kept) noexcept { delete static_cast<Owner*>(kept); });
    const nb::object array =
        nb::ndarray<nb::numpy>(data, shape.size(), reinterpret_cast<const size_t*>(shape.data()),
                               keeper, nullptr, to_dlpack(bits))
            .cast();
    return extends_numpy(dtype) ? array.attr("view")(numpy_type(dtype)) : array;
  }
  if (!suits_dlpack(dtype))
    throw InputError("an output is {}, which PyTorch lacks; pass NumPy arrays",
                     info(dtype).long_name);
  int64_t stride = 1;
  for (size_t axis = shape.size(); axis-- > 0;)
    owner->strides.at(axis) = std::exchange(stride, stride * std::max<int64_t>(shape[axis], 1));
  ManagedTensor& managed = owner->managed;
  const int device = owner->tensor.device;
  managed.tensor = {data,
                    {device == runtime::kHost ? nb::device::cpu::value : nb::device::cuda::value,
                     std::max(device, 0)},
                    static_cast<int32_t>(shape.size()),
                    to_dlpack(dtype),
                    shape.data(),
                    owner->strides.data(),
                    0};
  managed.deleter = [](ManagedTensor* self) { delete static_cast<Owner*>(self->context); };
  managed.context = owner.release();
  void* object = nullptr;
  if (api->to_object(&managed, &object) != 0) throw nb::python_error();
  return nb::steal(static_cast<PyObject*>(object));
}

nb::str to_str(std::string_view text) {
  const char* bytes = text.data();
  return nb::steal<nb::str>(PyUnicode_DecodeUTF8(bytes, std::ssize(text), "backslashreplace"));
}

}  // namespace supple::python
