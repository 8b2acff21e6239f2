#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <ctime>
#include <future>
#include <system_error>

#include "base/error.h"

namespace supple {
namespace {

class Descriptor {
 public:
  explicit Descriptor(int number) : number_(number) {}
  Descriptor(const Descriptor&) = delete;
  Descriptor& operator=(const Descriptor&) = delete;
  ~Descriptor() {
    if (number_ >= 0) close(number_);
  }
  int get() const { return number_; }

 private:
  int number_;
};

std::string system_reason() { return std::generic_category().message(errno); }

/// Returns what went wrong, if anything.
std::string read_all(int file, std::span<std::byte> into, size_t offset) {
  for (size_t done = 0; done < into.size();) {
    const ssize_t count =
        pread(file, into.data() + done, into.size() - done, static_cast<off_t>(offset + done));
    if (count == 0) return "it became shorter while it was being read";
    if (count < 0 && errno != EINTR) return system_reason();
    if (count > 0) done += count;
  }
  return "";
}

bool write_all(int file, const std::vector<std::span<const std::byte>>& parts) {
  for (std::span<const std::byte> part : parts) {
    while (!part.empty()) {
      const ssize_t count = write(file, part.data(), part.size());
      if (count < 0 && errno != EINTR) return false;
      if (count > 0) part = part.subspan(count);
    }
  }
  return true;
}

}  // namespace

Bytes read_file(const std::filesystem::path& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status = {};
  if (file.get() < 0 || fstat(file.get(), &status) != 0) {
    throw Error("cannot read {}: {}", path.string(), system_reason());
  }
  if (!S_ISREG(status.st_mode)) throw Error("cannot read {}: not a regular file", path.string());
  const Bytes content = Bytes::allocate(status.st_size);
  // Most of the time goes to touching new pages, which several threads do faster.
  constexpr size_t kLeastPart = size_t{16} << 20, kMostParts = 4;
  const size_t part = std::max(kLeastPart, (content.size() / kMostParts) + 1);
  std::vector<std::future<std::string>> readers;
  for (size_t start = 0; start < content.size(); start += part) {
    const Bytes range = content.slice(start, std::min(part, content.size() - start));
    readers.push_back(
        std::async(start == 0 ? std::launch::deferred : std::launch::async | std::launch::deferred,
                   read_all, file.get(), range.span(), start));
  }
  for (std::future<std::string>& reader : readers) {
    const std::string problem = reader.get();
    if (!problem.empty()) throw Error("cannot read {}: {}", path.string(), problem);
  }
  return content;
}

void write_file_atomically(const std::filesystem::path& path,
                           const std::vector<std::span<const std::byte>>& parts) {
  const auto failure = [&] { return Error("cannot write {}: {}", path.string(), system_reason()); };
  struct stat old = {};
  const bool exists = stat(path.c_str(), &old) == 0;
  if (exists && !S_ISREG(old.st_mode)) {
    // A device or a pipe must be written to, never replaced.
    const Descriptor stream(open(path.c_str(), O_WRONLY | O_CLOEXEC));
    if (stream.get() < 0 || !write_all(stream.get(), parts)) throw failure();
    return;
  }

  static std::atomic<int> serial;
  std::error_code ignored;
  const std::filesystem::path target = exists ? std::filesystem::canonical(path, ignored) : path;
  // The time keeps this apart from what a killed process with the same id left behind.
  const std::filesystem::path draft =
      target.parent_path() /
      fmt::format("supple-{}-{}-{}.part", getpid(), std::time(nullptr), serial++);
  const Descriptor file(open(draft.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666));
  if (file.get() < 0) throw failure();
  if ((exists && fchmod(file.get(), old.st_mode & 0777) != 0) || !write_all(file.get(), parts) ||
      fsync(file.get()) != 0 || rename(draft.c_str(), target.c_str()) != 0) {
    const int reason = errno;
    unlink(draft.c_str());
    errno = reason;
    throw failure();
  }
}

}  // namespace supple
