#include "frontend/onnx/model.h"

#include <charconv>
#include <protozero/pbf_reader.hpp>

#include "base/file.h"
#include "graph/builder.h"
#include "ops/coded_types.h"

namespace supple::onnx {
namespace {

using protozero::pbf_reader;
using enum protozero::pbf_wire_type;

/// Matching the wire type too makes a field of the wrong type an unknown one, which is skipped.
constexpr uint32_t number(uint32_t field) { return protozero::tag_and_type(field, varint); }
constexpr uint32_t block(uint32_t field) {
  return protozero::tag_and_type(field, length_delimited);
}
constexpr uint32_t word(uint32_t field) { return protozero::tag_and_type(field, fixed32); }
constexpr uint32_t double_word(uint32_t field) { return protozero::tag_and_type(field, fixed64); }

/// A repeated field may come packed or one element at a time.
void read_integers(pbf_reader& reader, std::vector<int64_t>& into) {
  if (reader.wire_type() == varint) return into.push_back(reader.get_int64());
  for (const int64_t value : reader.get_packed_int64()) into.push_back(value);
}

template <class T>
void append_bytes(std::string& into, T value, size_t width = sizeof(T)) {
  into.append(reinterpret_cast<const char*>(&value), width);
}

std::optional<DType> find_element_type(int64_t code) {
  using enum DType;
  static const std::map<int64_t, DType> types = {
      {1, F32},     {2, U8},          {3, I8},    {4, U16},       {5, I16},
      {6, I32},     {7, I64},         {9, Bool},  {10, F16},      {11, F64},
      {12, U32},    {13, U64},        {16, BF16}, {17, F8E4M3FN}, {18, F8E4M3FNUZ},
      {19, F8E5M2}, {20, F8E5M2FNUZ}, {21, U4},   {22, I4},       {23, F4E2M1},
      {24, F8E8M0}, {25, U2},         {26, I2},   {27, F6E2M3},   {28, F6E3M2}};
  const auto found = types.find(code);
  return found == types.end() ? std::nullopt : std::optional(found->second);
}

/// Files pack codes with no gaps, lowest bit first. Here each has a byte.
Bytes unpack_codes(const Bytes& packed, int64_t count, int64_t bits) {
  const std::string_view bytes = packed.text();
  const auto byte = [&](size_t at) {
    return at < bytes.size() ? static_cast<uint8_t>(bytes[at]) : 0;
  };
  std::vector<uint8_t> codes(count);
  for (int64_t i = 0; i < count; ++i) {
    const int64_t at = i * bits / 8;
    codes[i] = ((byte(at) | (byte(at + 1) << 8)) >> (i * bits % 8)) & ((1 << bits) - 1);
  }
  return Bytes::copy_of(codes.data(), codes.size());
}

/// The field numbers are those of onnx.proto.
class Reader {
 public:
  Reader(const Bytes& bytes, const std::optional<std::filesystem::path>& folder)
      : bytes_(bytes), folder_(folder) {}

  Model model() {
    bool has_graph = false;
    const std::string_view content = bytes_.text();
    for (pbf_reader reader(content.data(), content.size()); reader.next();) {
      switch (reader.tag_and_type()) {
        case block(2): model_.details["producer_name"] = reader.get_string(); break;
        case block(4): model_.details["domain"] = reader.get_string(); break;
        case number(5): model_.details["version"] = std::to_string(reader.get_int64()); break;
        case block(6): model_.details["description"] = reader.get_string(); break;
        case block(7):
          has_graph = true;
          model_.body = graph(reader.get_message());
          break;
        case block(8): model_.opsets.insert(opset(reader.get_message())); break;
        case block(14): model_.properties.insert(key_and_value(reader.get_message())); break;
        case block(25): function(reader.get_message()); break;
        default: reader.skip();
      }
    }
    // These come late in a file, so one that is cut between two fields lacks them.
    if (!has_graph || model_.opsets.empty()) throw protozero::end_of_buffer_exception();
    return std::move(model_);
  }

  Tensor lone_tensor() {
    const std::string_view content = bytes_.text();
    return tensor({content.data(), content.size()});
  }

 private:
  static std::string domain(pbf_reader& reader) {
    const std::string name = reader.get_string();
    return name == "ai.onnx" ? "" : name;
  }

  static std::pair<std::string, int64_t> opset(pbf_reader reader) {
    std::pair<std::string, int64_t> entry;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case block(1): entry.first = domain(reader); break;
        case number(2): entry.second = reader.get_int64(); break;
        default: reader.skip();
      }
    }
    return entry;
  }

  Body graph(pbf_reader reader) {
    if (++depth_ > kMaxNesting)
      throw CompileError("its graphs are nested more than {} deep", kMaxNesting);
    Body body;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case block(1): body.operators.push_back(node(reader.get_message())); break;
        case block(2): detail("graph_name", reader.get_string()); break;
        case block(5): body.initializers.push_back(tensor(reader.get_message())); break;
        case block(10): detail("graph_description", reader.get_string()); break;
        case block(11): body.inputs.push_back(value_info(reader.get_message())); break;
        case block(12): body.outputs.push_back(value_info(reader.get_message())); break;
        default: reader.skip();
      }
    }
    --depth_;
    return body;
  }

  void detail(const std::string& key, std::string text) {
    if (depth_ == 1) model_.details[key] = std::move(text);
  }

  void function(pbf_reader reader) {
    Function result;
    std::string name, prefix, overload;
    ++depth_;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case block(1): name = reader.get_string(); break;
        case block(4): result.body.inputs.push_back({reader.get_string()}); break;
        case block(5): result.body.outputs.push_back({reader.get_string()}); break;
        case block(7): result.body.operators.push_back(node(reader.get_message())); break;
        case block(9): result.opsets.insert(opset(reader.get_message())); break;
        case block(10): prefix = domain(reader); break;
        case block(11): result.defaults.insert(attribute(reader.get_message())); break;
        case block(13): overload = reader.get_string(); break;
        default: reader.skip();
      }
    }
    --depth_;
    model_.functions[{prefix.empty() ? name : prefix + "." + name, overload}] = std::move(result);
  }

  Operator node(pbf_reader reader) {
    Operator result;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case block(1): result.inputs.push_back(reader.get_string()); break;
        case block(2): result.outputs.push_back(reader.get_string()); break;
        case block(3): result.name = reader.get_string(); break;
        case block(4): result.type = reader.get_string(); break;
        case block(5): result.attributes.insert(attribute(reader.get_message())); break;
        case block(7): result.domain = domain(reader); break;
        case block(8): result.overload = reader.get_string(); break;
        default: reader.skip();
      }
    }

    return result;
  }

  std::pair<std::string, Attribute> attribute(pbf_reader reader) {
    std::string name;
    Attribute result;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case block(1): name = reader.get_string(); break;
        case word(2):
        case word(7): result.reals.push_back(reader.get_float()); break;
        case block(7):
          std::ranges::for_each(packed_floats(reader), [&](float x) { result.reals.push_back(x); });
          break;
        case number(3):
        case number(8):
        case block(8): read_integers(reader, result.integers); break;
        case block(4): result.text = reader.get_string(); break;
        case block(5): result.tensor = tensor(reader.get_message()); break;
        case block(6): result.body = std::make_shared<Body>(graph(reader.get_message())); break;
        case block(9): result.texts.push_back(reader.get_string()); break;
        case block(21): result.reference = reader.get_string(); break;
        default: reader.skip();
      }
    }
    return {name, result};
  }

  static std::vector<float> packed_floats(pbf_reader& reader) {
    const auto range = reader.get_packed_float();
    return {range.begin(), range.end()};
  }

  static Declaration value_info(pbf_reader reader) {
    Declaration result;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case block(1): result.name = reader.get_string(); break;
        case block(2): result.type = type(reader.get_message()); break;
        default: reader.skip();
      }
    }
    return result;
  }

  /// At most an optional sequence of tensors.
  static Type type(pbf_reader reader, int depth = 0) {
    Type result;
    const auto read_inner = [&] {
      for_each_block(reader.get_message(), 1, [&](pbf_reader inner) {
        if (depth < 2) result = type(inner, depth + 1);
      });
    };
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case block(1): tensor_type(reader.get_message(), result); break;
        case block(4):
          read_inner();
          result.kind = result.kind == Type::Kind::Tensor && !result.is_optional
                            ? Type::Kind::Sequence
                            : Type::Kind::Other;
          break;
        case block(9):
          read_inner();
          result.is_optional = true;
          break;
        default: reader.skip();
      }
    }
    return result;
  }

  template <class Action>
  static void for_each_block(pbf_reader reader, uint32_t field, Action action) {
    while (reader.next(field, length_delimited)) action(reader.get_message());
  }

  static void tensor_type(pbf_reader reader, Type& type) {
    type.kind = Type::Kind::Tensor;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case number(1): type.element = reader.get_int64(); break;
        case block(2):
          for_each_block(reader.get_message(), 1, [&shape = type.shape.emplace()](pbf_reader each) {
            shape.push_back(dimension(each));
          });
          break;
        default: reader.skip();
      }
    }
  }

  static Dimension dimension(pbf_reader reader) {
    Dimension result;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case number(1): result = reader.get_int64(); break;
        case block(2): result = reader.get_string(); break;
        default: reader.skip();
      }
    }
    // Some exporters write these for "unknown".
    const auto* size = std::get_if<int64_t>(&result);
    return (size != nullptr && *size < 0) || result == Dimension("") || result == Dimension("?")
               ? Dimension()
               : result;
  }

  Tensor tensor(pbf_reader reader) {
    Tensor result;
    std::vector<int64_t> sizes, integers;
    std::string listed;
    std::optional<Bytes> raw;
    std::map<std::string, std::string> external;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case number(1):
        case block(1): read_integers(reader, sizes); break;
        case number(2): result.type = reader.get_int64(); break;
        case word(4): append_bytes(listed, reader.get_fixed32()); break;
        case double_word(10): append_bytes(listed, reader.get_fixed64()); break;
        case block(4):
        case block(10): listed += reader.get_bytes(); break;
        case number(5):
        case block(5):
        case number(7):
        case block(7):
        case number(11):
        case block(11): read_integers(reader, integers); break;
        case block(8): result.name = reader.get_string(); break;
        case block(9): {
          const protozero::data_view view = reader.get_view();
          raw = bytes_.slice(view.data() - bytes_.text().data(), view.size());
          break;
        }
        case block(13): external.insert(key_and_value(reader.get_message())); break;
        default: reader.skip();
      }
    }
    const std::optional<DType> dtype = find_element_type(result.type);
    if (!dtype) return result;
    try {
      result.shape.assign(sizes.begin(), sizes.end());
      for (const int64_t value : integers) append_bytes(listed, value, byte_width(*dtype));
      // A list has an entry for each 6-bit code, but for each byte of the other narrow ones.
      const int code_bits = ops::code_bits(*dtype);
      const int bits = code_bits == 6 && !integers.empty() ? 8 : code_bits;
      const int64_t expected = ceil_div(product(result.shape) * bits, 8).value();
      if (std::ranges::any_of(sizes, [](int64_t size) { return size < 0; }))
        throw CompileError("its shape {} has a negative size", sizes);
      if (!raw && !external.empty()) raw = external_data(external, expected);
      const Bytes content = raw ? *raw : Bytes::copy_of(listed.data(), listed.size());
      if (std::ssize(content) != expected) {
        throw CompileError("it has {} bytes, but {} needs {}", content.size(),
                           type_text(*dtype, result.shape), expected);
      }
      result.data =
          bits < 8
              ? std::make_shared<Data>(unpack_codes(content, product(result.shape).value(), bits))
              : std::make_shared<Data>(content, /*borrowed=*/raw.has_value());
    } catch (const Error& error) {
      throw CompileError("tensor '{}': {}", result.name, error.what());
    }
    return result;
  }

  static std::pair<std::string, std::string> key_and_value(pbf_reader reader) {
    std::pair<std::string, std::string> entry;
    while (reader.next()) {
      switch (reader.tag_and_type()) {
        case block(1): entry.first = reader.get_string(); break;
        case block(2): entry.second = reader.get_string(); break;
        default: reader.skip();
      }
    }
    return entry;
  }

  static size_t byte_count(const std::string& text, size_t otherwise) {
    const char* const end = text.data() + text.size();
    const auto [stop, status] = std::from_chars(text.data(), end, otherwise);
    if (!text.empty() && (status != std::errc() || stop != end))
      throw CompileError("'{}' is not an offset or a length", text);
    return otherwise;
  }

  Bytes external_data(std::map<std::string, std::string>& entries, size_t size) {
    const std::filesystem::path location =
        std::filesystem::path(entries["location"]).lexically_normal();
    if (!folder_)
      throw CompileError("its data is in the file {}, so give the model as a path",
                         location.string());
    // A model must not make us copy files from elsewhere into a module.
    if (location.empty() || location.is_absolute() || *location.begin() == "..") {
      throw CompileError("its data file {} is outside the model's folder", location.string());
    }
    const auto [file, is_new] = files_.try_emplace(location.string());
    if (is_new) file->second = read_file(*folder_ / location);
    const size_t offset = byte_count(entries["offset"], 0);
    size = byte_count(entries["length"], size);
    if (offset > file->second.size() || size > file->second.size() - offset) {
      throw CompileError("its data file {} is truncated, at {} bytes", location.string(),
                         file->second.size());
    }
    return file->second.slice(offset, size);
  }

  const Bytes& bytes_;
  const std::optional<std::filesystem::path>& folder_;
  std::map<std::string, Bytes> files_;
  Model model_;
  int depth_ = 0;
};

}  // namespace

DType element_type(int64_t code) {
  const std::optional<DType> dtype = find_element_type(code);
  if (dtype) return *dtype;
  static const std::map<int64_t, std::string_view> names = {
      {0, "undefined"}, {8, "string"}, {14, "complex64"}, {15, "complex128"}};
  throw CompileError("the element type {} is not supported",
                     names.contains(code) ? std::string(names.at(code)) : std::to_string(code));
}

Value constant_from(Graph& graph, const Tensor& tensor) {
  return build::constant(graph, element_type(tensor.type), tensor.shape, tensor.data);
}

Tensor read_tensor(const Bytes& bytes, const std::optional<std::filesystem::path>& folder) {
  try {
    if (Tensor tensor = Reader(bytes, folder).lone_tensor(); tensor.type != 0) return tensor;
  } catch (const protozero::exception&) {
    throw CompileError("it is truncated, or not an ONNX tensor");
  }
  throw CompileError("it is not an ONNX tensor");
}

Model read_model(const Bytes& bytes, const std::optional<std::filesystem::path>& folder) {
  const std::string_view content = bytes.text();
  if (content.starts_with("version https://git-lfs"))
    throw CompileError(
        "it is a Git LFS pointer, not the model itself; fetch that with `git lfs pull`");
  // Every writer puts the IR version first.
  const bool starts_well = content.empty() || content[0] == number(1);
  try {
    return Reader(bytes, folder).model();
  } catch (const protozero::end_of_buffer_exception&) {
    if (starts_well) throw CompileError("it is truncated, at {} bytes", bytes.size());
  } catch (const protozero::exception&) {
    if (starts_well) throw CompileError("it is damaged, or not an ONNX model");
  }
  throw CompileError("it is not an ONNX model");
}

}  // namespace supple::onnx
