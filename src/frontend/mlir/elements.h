#pragma once

#include <span>
#include <string>

#include "base/bytes.h"
#include "base/dtype.h"

/// The elements of tensors, as MLIR writes them.
namespace supple::mlir {

struct ElementType {
  NumberKind kind;
  size_t bits;
  /// The 8-bit floats and the integers of less than a byte have none.
  std::optional<DType> dtype;

  size_t bytes() const { return (bits + 7) / 8; }
};

ElementType element_type(DType dtype);

/// From a name like i1, si64, ui8 or bf16. An integer with no sign in its name is signed.
std::optional<ElementType> find_element_type(std::string_view name);

/// Returns false if `text` is not a value of the type. A float in hexadecimal gives its bits.
bool append_element(std::string& bytes, std::string_view text, const ElementType& type);

/// Returns nothing if a size is negative, or if no memory could hold that many.
std::optional<size_t> element_count(std::span<const int64_t> shape);

/// Returns nothing unless it is pairs of hexadecimal digits.
std::optional<Bytes> from_hexadecimal(std::string_view digits);

}  // namespace supple::mlir
