#include "kernel/linker.h"

#include <elf.h>

#include <cstring>
#include <unordered_map>

#include "base/error.h"

namespace supple::kernel {
namespace {

template <class T>
std::vector<T> read_table(std::string_view object, uint64_t offset, uint64_t bytes) {
  std::vector<T> table(bytes / sizeof(T));
  std::memcpy(table.data(), object.data() + offset, table.size() * sizeof(T));
  return table;
}

void patch(std::byte* word, int64_t value, int bits, int shift) {
  uint32_t content = 0;
  std::memcpy(&content, word, sizeof content);
  const auto field = static_cast<uint32_t>((uint64_t{1} << bits) - 1);
  content = (content & ~(field << shift)) | ((static_cast<uint32_t>(value) & field) << shift);
  std::memcpy(word, &content, sizeof content);
}

void relocate(std::byte* image, uint32_t type, int64_t place, int64_t target) {
  std::byte* word = image + place;
  const auto low_bits = [&](int scale) { patch(word, (target & 0xfff) >> scale, 12, 10); };
  // The two architectures' numbers do not overlap.
  switch (type) {
    case R_X86_64_PC32:
    case R_X86_64_PLT32: return patch(word, target - place, 32, 0);
    case R_AARCH64_CALL26:
    case R_AARCH64_JUMP26: return patch(word, (target - place) >> 2, 26, 0);
    case R_AARCH64_ADR_PREL_PG_HI21: {
      const int64_t pages = (target >> 12) - (place >> 12);
      patch(word, pages, 2, 29);
      return patch(word, pages >> 2, 19, 5);
    }
    case R_AARCH64_ADD_ABS_LO12_NC:
    case R_AARCH64_LDST8_ABS_LO12_NC: return low_bits(0);
    case R_AARCH64_LDST16_ABS_LO12_NC: return low_bits(1);
    case R_AARCH64_LDST32_ABS_LO12_NC: return low_bits(2);
    case R_AARCH64_LDST64_ABS_LO12_NC: return low_bits(3);
    case R_AARCH64_LDST128_ABS_LO12_NC: return low_bits(4);
    default: throw InternalError("a kernel needs the relocation {}", type);
  }
}

}  // namespace

Code link(std::string_view object, const std::vector<std::string>& entries) {
  const Elf64_Ehdr header = read_table<Elf64_Ehdr>(object, 0, sizeof(Elf64_Ehdr))[0];
  const auto sections =
      read_table<Elf64_Shdr>(object, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
  const auto is_loaded = [](const Elf64_Shdr& section) {
    return (section.sh_flags & SHF_ALLOC) != 0;
  };

  std::vector<std::byte> image;
  std::vector<uint64_t> starts(sections.size());
  for (size_t i = 0; i < sections.size(); ++i) {
    if (!is_loaded(sections[i])) continue;
    starts[i] = align_up(image.size(), std::max<uint64_t>(sections[i].sh_addralign, 1));
    image.resize(starts[i] + sections[i].sh_size);
    if (sections[i].sh_type == SHT_NOBITS || sections[i].sh_size == 0) continue;
    std::memcpy(&image[starts[i]], object.data() + sections[i].sh_offset, sections[i].sh_size);
  }

  std::vector<int64_t> addresses;
  std::unordered_map<std::string_view, uint64_t> address_of;
  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_SYMTAB) continue;
    for (const Elf64_Sym& symbol :
         read_table<Elf64_Sym>(object, section.sh_offset, section.sh_size)) {
      const std::string_view name =
          object.data() + sections[section.sh_link].sh_offset + symbol.st_name;
      if (symbol.st_shndx == SHN_UNDEF && !name.empty())
        throw InternalError("a kernel calls the outside function {}", name);
      address_of[name] =
          symbol.st_shndx < starts.size() ? starts[symbol.st_shndx] + symbol.st_value : 0;
      addresses.push_back(static_cast<int64_t>(address_of[name]));
    }
  }

  for (const Elf64_Shdr& section : sections) {
    if (section.sh_type != SHT_RELA || !is_loaded(sections[section.sh_info])) continue;
    for (const Elf64_Rela& entry :
         read_table<Elf64_Rela>(object, section.sh_offset, section.sh_size)) {
      relocate(image.data(), ELF64_R_TYPE(entry.r_info),
               static_cast<int64_t>(starts[section.sh_info] + entry.r_offset),
               addresses[ELF64_R_SYM(entry.r_info)] + entry.r_addend);
    }
  }

  Code code{Bytes::copy_of(image.data(), image.size()), {}};
  for (const std::string& name : entries) code.entries.push_back(address_of.at(name));
  return code;
}

}  // namespace supple::kernel
