#include <algorithm>
#include <sstream>

#include "ptx.h"

namespace emulator {
namespace {

std::vector<std::string> split(std::string text, std::string_view separators) {
  std::ranges::replace_if(
      text, [&](char letter) { return separators.find(letter) != std::string_view::npos; }, ' ');
  std::istringstream stream(text);
  std::vector<std::string> words;
  for (std::string word; stream >> word;) words.push_back(word);
  return words;
}

class Parser {
 public:
  void read(const std::string& line) {
    const std::vector<std::string> words = split(line, ",;([]");
    if (words.empty()) return;
    if (words[0] == ".visible") return start_kernel(words[2]);
    if (const size_t high = line.find("mov.b64 {tmp,"); high != std::string::npos) {
      // This is how LLVM takes the upper half of a register.
      const std::vector<std::string> parts = split(line.substr(high), ",;{}");
      return read("shr.u64 " + parts[2] + ", " + parts[3] + ", 32;");
    }
    if (words[0] == ".shared") {
      // Outside a kernel it belongs to all that follow, so every kernel gets room for every array.
      arrays_[words[4]] = shared_bytes_;
      shared_bytes_ += (std::stoul(words[5]) + 63) / 64 * 64;
    } else if (words[0] == ".param") {
      slot(words[2]);
      ++kernel_->parameter_count;
    } else if (words[0].back() == ':') {
      const size_t label = slot(words[0].substr(0, words[0].size() - 1));
      kernel_->registers[label] = kernel_->instructions.size();
    } else if (words[0] == "}") {
      kernel_->shared_bytes = shared_bytes_;
    } else if (words.size() > 1 ? words[0][0] != '.' : words[0] == "ret") {
      kernel_->instructions.push_back(instruction(line, words));
    }
  }

  std::map<std::string, Kernel> kernels;

 private:
  void start_kernel(const std::string& name) {
    kernel_ = &kernels[name];
    slots_.clear();
    for (const char* fixed : {"1", "%tid.x", "%ctaid.x", "%nctaid.x"}) slot(fixed);
  }

  size_t slot(const std::string& name) {
    const auto [entry, is_new] = slots_.try_emplace(name, kernel_->registers.size());
    if (is_new) kernel_->registers.push_back(initial_value(name));
    return entry->second;
  }

  uint64_t initial_value(const std::string& name) const {
    if (arrays_.contains(name)) return arrays_.at(name);
    if (name.starts_with("0f") || name.starts_with("0d"))
      return std::stoull(name.substr(2), nullptr, 16);
    return name[0] == '-' || std::isdigit(name[0]) != 0 ? std::stoull(name, nullptr, 0)
                                                        : 0xdeadbeefdeadbeef;
  }

  Instruction instruction(const std::string& line, std::vector<std::string> words) {
    Instruction result;
    result.text = line;
    if (words[0][0] == '@') {
      result.guard_negated = words[0][1] == '!';
      result.guard = slot(words[0].substr(result.guard_negated ? 2 : 1));
      words.erase(words.begin());
    }
    for (const std::string& part : split(words[0], ".")) {
      if (result.name.empty()) {
        result.name = part;
      } else if (part == "pred" || std::isdigit(part.back()) != 0) {
        result.types.push_back(
            part == "pred"
                ? Type{'b', 1}
                : Type{part[0], std::stoi(part.substr(part.find_first_of("123456789")))});
        if (part == "bf16") throw std::runtime_error("the emulator lacks " + line);
      } else {
        result.modifiers.push_back(part);
      }
    }
    for (const std::string& word : std::span(words).subspan(1)) {
      const size_t plus = word.find('+');
      if (plus != std::string::npos) result.offset = std::stoll(word.substr(plus + 1));
      result.operands.push_back(slot(word.substr(0, plus)));
    }
    return result;
  }

  Kernel* kernel_ = nullptr;
  std::map<std::string, size_t> slots_, arrays_;
  size_t shared_bytes_ = 0;
};

}  // namespace

bool Instruction::has(std::string_view modifier) const {
  return std::ranges::count(modifiers, modifier) > 0;
}

std::map<std::string, Kernel> parse_ptx(const std::string& text) {
  Parser parser;
  std::istringstream lines(text);
  for (std::string line; std::getline(lines, line);) parser.read(line.substr(0, line.find("//")));
  return std::move(parser.kernels);
}

}  // namespace emulator
