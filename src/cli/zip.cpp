#include "cli/zip.h"

#define ZLIB_CONST
#include <zlib.h>

#include <algorithm>
#include <cstring>

#include "base/error.h"

namespace supple::cli {
namespace {

/// A 32-bit field with this value has its real one in a Zip64 record.
constexpr uint64_t kSeeZip64 = UINT32_MAX;

Bytes part(const Bytes& archive, uint64_t at, uint64_t size) {
  if (at > archive.size() || size > archive.size() - at) throw Error("it is truncated or damaged");
  return archive.slice(at, size);
}

uint64_t field(const Bytes& archive, uint64_t at, size_t width) {
  uint64_t value = 0;
  std::memcpy(&value, part(archive, at, width).data(), width);
  return value;
}

Bytes inflated(const Bytes& packed, uint64_t size) {
  constexpr uint64_t kGreatestRatio = 1032;
  if (size / kGreatestRatio > packed.size()) throw Error("it is damaged");
  const Bytes content = Bytes::allocate(size);
  z_stream stream{};
  stream.next_in = reinterpret_cast<const Bytef*>(packed.data());
  stream.next_out = reinterpret_cast<Bytef*>(content.data());
  int status = inflateInit2(&stream, -MAX_WBITS);
  while (status == Z_OK) {
    stream.avail_in = std::min<uint64_t>(packed.size() - stream.total_in, UINT_MAX);
    stream.avail_out = std::min<uint64_t>(size - stream.total_out, UINT_MAX);
    status = inflate(&stream, Z_NO_FLUSH);
  }
  const bool is_whole = status == Z_STREAM_END && stream.total_out == size;
  inflateEnd(&stream);
  if (!is_whole) throw Error("it is damaged");
  return content;
}

/// `entry` starts at a record of the central directory. The offsets are those of the format.
Bytes content_of(const Bytes& archive, const Bytes& entry) {
  uint64_t size = field(entry, 24, 4), packed_size = field(entry, 20, 4),
           header = field(entry, 42, 4);
  const Bytes extras = part(entry, 46 + field(entry, 28, 2), field(entry, 30, 2));
  for (uint64_t at = 0; at < extras.size(); at += 4 + field(extras, at + 2, 2)) {
    if (field(extras, at, 2) != 1) continue;
    for (uint64_t next = at + 4; uint64_t* wide : {&size, &packed_size, &header}) {
      if (*wide == kSeeZip64) *wide = field(extras, std::exchange(next, next + 8), 8);
    }
  }
  const uint64_t start =
                     header + 30 + field(archive, header + 26, 2) + field(archive, header + 28, 2),
                 method = field(entry, 10, 2);
  if (method != 0 && method != Z_DEFLATED)
    throw Error("it is compressed in a way that NumPy does not use");
  const Bytes packed = part(archive, start, packed_size),
              content = method == 0 ? Bytes::copy_of(packed.data(), packed.size())
                                    : inflated(packed, size);
  if (crc32_z(0, reinterpret_cast<const Bytef*>(content.data()), content.size()) !=
      field(entry, 16, 4))
    throw Error("it is damaged");
  return content;
}

}  // namespace

std::vector<std::pair<std::string, Bytes>> unzip(const Bytes& archive) {
  const size_t end = archive.text().rfind("PK\5\6");
  if (end == std::string_view::npos) throw Error("it is truncated or damaged");
  uint64_t count = field(archive, end + 10, 2), at = field(archive, end + 16, 4);
  if (end >= 20 && archive.text().substr(end - 20).starts_with("PK\6\7")) {
    const uint64_t wide_end = field(archive, end - 12, 8);
    count = field(archive, wide_end + 32, 8);
    at = field(archive, wide_end + 48, 8);
  }
  std::vector<std::pair<std::string, Bytes>> files;
  while (files.size() < count) {
    const Bytes entry = part(archive, at, archive.size() - at);
    if (!entry.text().starts_with("PK\1\2")) throw Error("it is damaged");
    files.emplace_back(part(entry, 46, field(entry, 28, 2)).text(), content_of(archive, entry));
    at += 46 + field(entry, 28, 2) + field(entry, 30, 2) + field(entry, 32, 2);
  }
  return files;
}

}  // namespace supple::cli
