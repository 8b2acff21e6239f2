#include "cli/npy.h"

#include <algorithm>
#include <cstring>

#include "base/error.h"
#include "base/file.h"
#include "base/scanner.h"
#include "graph/graph.h"

namespace supple::cli {
namespace {

constexpr std::string_view kMagic = "\x93NUMPY";
constexpr std::string_view kKindLetters = "biuf";  // in the order of NumberKind

struct Header {
  std::optional<DType> dtype;
  bool big_endian = false, fortran_order = false;
  std::optional<std::vector<int64_t>> shape;
};

void skip_quote(Scanner& scanner) {
  if (!scanner.accept("'")) scanner.expect("\"");
}

void parse_type(Scanner& scanner, Header& header) {
  skip_quote(scanner);
  header.big_endian = scanner.accept(">");
  for (const std::string_view order : {"<", "|", "="}) scanner.accept(order);
  const std::string_view code = scanner.word();
  if (const size_t kind = kKindLetters.find(code[0]);
      kind != std::string_view::npos && code.size() == 2) {
    header.dtype = dtype_of(static_cast<NumberKind>(kind), code[1] - '0');
  }
  if (!header.dtype) throw Error("its element type '{}' is not supported", code);
  skip_quote(scanner);
}

/// The header is a Python dictionary.
Header parse_header(std::string_view text) {
  Scanner scanner(text, "its header");
  Header header;
  scanner.expect("{");
  while (!scanner.accept("}")) {
    skip_quote(scanner);
    const std::string_view key = scanner.word();
    skip_quote(scanner);
    scanner.expect(":");
    if (key == "descr") {
      parse_type(scanner, header);
    } else if (key == "fortran_order") {
      header.fortran_order = scanner.accept("True");
      if (!header.fortran_order) scanner.expect("False");
    } else {
      if (key != "shape") throw Error("its header has the unknown key '{}'", key);
      scanner.expect("(");
      for (header.shape.emplace(); !scanner.accept(")"); scanner.accept(",")) {
        header.shape->push_back(scanner.integer());
        scanner.accept("L");
      }
    }
    scanner.accept(",");
  }
  return header;
}

}  // namespace

runtime::Tensor parse_npy(const Bytes& file) {
  constexpr size_t kLengthAt = 8;
  if (!file.text().starts_with(kMagic) || file.size() < kLengthAt + sizeof(uint32_t))
    throw Error("it is not a .npy file");
  const size_t length_bytes = file.text()[kMagic.size()] == 1 ? 2 : 4,
               text_at = kLengthAt + length_bytes;
  size_t length = 0;
  std::memcpy(&length, file.data() + kLengthAt, length_bytes);
  if (length > file.size() - text_at) throw Error("it is truncated in its header");
  const Header header = parse_header(file.text().substr(text_at, length));
  if (!header.dtype || !header.shape) throw Error("its header lacks the type or the shape");
  if (header.shape->size() > kMaxRank)
    throw Error("it has {} dimensions, and the limit is {}", header.shape->size(), kMaxRank);

  if (std::ranges::any_of(*header.shape, [](int64_t size) { return size < 0; }))
    throw Error("its shape {} has a negative size", *header.shape);

  runtime::Tensor tensor{*header.dtype, *header.shape, {}};
  const size_t size = runtime::byte_size(tensor.dtype, tensor.shape),
               available = file.size() - text_at - length;
  if (size > available)
    throw Error("it is truncated, with {} of {} bytes of data", available, size);
  tensor.bytes = file.slice(text_at + length, size);
  const int64_t width = byte_width(tensor.dtype);
  for (size_t at = 0; header.big_endian && at < size; at += width)
    std::ranges::reverse(tensor.bytes.span().subspan(at, width));
  if (header.fortran_order && size > 0) {
    std::vector<int64_t> strides;
    strides.reserve(tensor.shape.size());
    for (int64_t stride = width; const int64_t extent : tensor.shape)
      strides.push_back(std::exchange(stride, stride * extent));
    tensor.bytes = runtime::pack({tensor.bytes.data(), tensor.dtype, tensor.shape, strides});
  }
  return tensor;
}

void write_npy(const std::filesystem::path& path, const runtime::Tensor& tensor) {
  if (tensor.dtype == DType::BF16 || is_coded(tensor.dtype))
    throw Error("cannot write {}: NumPy has no {}", path.string(), info(tensor.dtype).long_name);
  std::string text = fmt::format("{{'descr': '<{}{}', 'fortran_order': False, 'shape': ({}{})}}",
                                 kKindLetters[static_cast<size_t>(info(tensor.dtype).kind)],
                                 byte_width(tensor.dtype), fmt::join(tensor.shape, ", "),
                                 tensor.shape.size() == 1 ? "," : "");
  constexpr size_t kPrefix = 10;
  text.resize(align_up(kPrefix + text.size() + 1) - kPrefix - 1, ' ');
  text += '\n';
  const std::string header = std::string(kMagic) + '\1' + '\0' +
                             static_cast<char>(text.size() & 0xff) +
                             static_cast<char>(text.size() >> 8) + text;
  write_file_atomically(path, {std::as_bytes(std::span(header)), tensor.bytes.span()});
}

}  // namespace supple::cli
