#include <cstring>

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <utility>
#include "base/error.h"
#include "base/file.h"
#include "runtime/module.h"

namespace supple::runtime {
namespace {

constexpr std::array<char, 8> kMagic = {'\x89', 'S', 'U', 'P', 'P', 'L', 'E', '\n'};
constexpr uint64_t kFormatVersion = 1;

/// The checksum covers every byte after itself.
struct Header {
  std::array<char, 8> magic = kMagic;
  uint64_t checksum = 0;
  uint64_t version = kFormatVersion;
  uint64_t file_size = 0;
  uint64_t description_size = 0;
  std::array<uint64_t, 3> reserved{};
};
static_assert(sizeof(Header) == kAlignment && std::endian::native == std::endian::little);

uint64_t checksum(std::vector<std::span<const std::byte>> parts) {
  parts[0] = parts[0].subspan(offsetof(Header, version));
  XXH3_state_t state;
  XXH3_64bits_reset(&state);
  for (const std::span<const std::byte> part : parts)
    XXH3_64bits_update(&state, part.data(), part.size());
  return XXH3_64bits_digest(&state);
}

Header read_header(const Bytes& file) {
  Header header;
  const std::string_view magic(kMagic.data(), kMagic.size());
  if (!magic.starts_with(file.text().substr(0, magic.size())))
    throw Error("it is not a Supple module");
  if (file.size() < sizeof header) throw Error("it is truncated, at {} bytes", file.size());
  std::memcpy(&header, file.data(), sizeof header);
  if (header.version != kFormatVersion) {
    throw Error("it has format version {}, and this Supple reads up to {}", header.version,
                kFormatVersion);
  }
  if (header.file_size > file.size())
    throw Error("it is truncated, at {} of {} bytes", file.size(), header.file_size);
  if (header.checksum != checksum({file.span()}))
    throw Error("it is damaged: the checksum does not match");
  return header;
}

}  // namespace

void Module::save(const std::filesystem::path& path,
                  const std::map<std::string, TensorView>& state) const {
  const std::scoped_lock lock(growth_mutex_, state_mutex_);
  std::vector<Bytes> data;
  size_t data_size = 0;
  const auto place = [&](const Bytes& bytes) {
    data.push_back(bytes);
    return format::Blob(std::exchange(data_size, data_size + align_up(bytes.size())), bytes.size());
  };
  std::vector<format::Blob> places;
  std::ranges::transform(blobs_, std::back_inserter(places), place);
  flatbuffers::FlatBufferBuilder description;
  std::vector<flatbuffers::Offset<format::Variant>> plans;
  plans.reserve(variant_count());
  for (size_t i = 0; i < variant_count(); ++i)
    plans.push_back(format::CreateVariant(description, &variant(i).plan()));
  std::map<std::string, TensorView> views = state;
  for (const auto& [name, tensor] : state_) views.emplace(name, tensor.view());
  std::vector<flatbuffers::Offset<format::State>> entries;
  for (const auto& [name, view] : views) {
    const std::vector<int64_t> shape(view.shape.begin(), view.shape.end());
    const format::Blob blob = place(pack(view));
    entries.push_back(format::CreateStateDirect(description, name.c_str(),
                                                static_cast<uint8_t>(view.dtype), &shape, &blob));
  }
  description.Finish(format::CreateModuleDirect(description, &plans, &places, &entries));

  Header header{.file_size = sizeof(Header) + align_up(description.GetSize()) + data_size,
                .description_size = description.GetSize()};
  std::vector<std::span<const std::byte>> parts;
  const auto append = [&](std::span<const std::byte> part) {
    static constexpr std::array<std::byte, kAlignment> kPadding{};
    parts.push_back(part);
    parts.emplace_back(kPadding.data(), align_up(part.size()) - part.size());
  };
  append(std::as_bytes(std::span(&header, 1)));
  append(std::as_bytes(std::span(description.GetBufferPointer(), description.GetSize())));
  for (const Bytes& blob : data) append(blob.span());
  header.checksum = checksum(parts);
  write_file_atomically(path, parts);
}

std::unique_ptr<Module> Module::load(const std::filesystem::path& path) {
  const Bytes file = read_file(path);
  try {
    const Header header = read_header(file);
    const auto part = [](const Bytes& whole, uint64_t offset, uint64_t size) {
      if (offset > whole.size() || size > whole.size() - offset || offset % kAlignment != 0)
        throw Error("a part lies outside it");
      return whole.slice(offset, size);
    };
    const Bytes description = part(file, sizeof header, header.description_size);
    const size_t data_start = sizeof header + align_up(description.size());
    const Bytes data = part(file, data_start, file.size() - data_start);
    const auto* start = reinterpret_cast<const uint8_t*>(description.data());
    flatbuffers::Verifier verifier(start, std::min<size_t>(description.size(), INT32_MAX - 1));
    if (!format::VerifyModuleBuffer(verifier)) throw Error("its description is invalid");
    format::ModuleT content;
    format::GetModule(start)->UnPackTo(&content);
    if (content.variants.empty() || content.variants.size() > kMaxVariants)
      throw Error("it has {} variants", content.variants.size());

    auto module = std::make_unique<Module>();
    for (const format::Blob& blob : content.blobs)
      module->blobs_.push_back(part(data, blob.offset(), blob.size()));
    for (const auto& entry : content.state) {
      const auto dtype = static_cast<DType>(entry->dtype);
      if (!entry->data || entry->dtype >= kDTypes.size() ||
          entry->data->size() != byte_size(dtype, entry->shape))
        throw Error("its state '{}' is invalid", entry->name);
      const Bytes bytes = part(data, entry->data->offset(), entry->data->size());
      module->state_[entry->name] = {dtype, entry->shape,
                                     Bytes::copy_of(bytes.data(), bytes.size())};
    }
    for (auto& plan : content.variants) {
      module->publish(std::move(*plan));
      const format::VariantT& added = module->variant(module->variant_count() - 1).plan();
      for (const auto& input : std::span(added.inputs).last(added.state_inputs)) {
        if (!module->state_.contains(input->name))
          throw Error("it lacks the state '{}'", input->name);
      }
    }
    return module;
  } catch (const Error& error) {
    throw Error("cannot load {}: {}", path.string(), error.what());
  }
}

}  // namespace supple::runtime
