#include "preload/proc_files.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include <array>
#include <cinttypes>
#include <cstdio>
#include <cstring>
#include <set>
#include <string_view>

#include "memory/buffer.h"
#include "preload/session.h"

namespace vgpu::preload {
namespace {

// Empty if it cannot be read. The program's own attempt then gets the host's error.
std::string read_whole(const std::string& path) {
  const Descriptor file(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, kPageSize> block{};
  for (ssize_t size = 0; (size = read(file.get(), block.data(), block.size())) > 0;) {
    text.append(block.data(), static_cast<std::size_t>(size));
  }
  return text;
}

// Calls `visit(line, buffer)` for each line of a memory map, with the buffer that it maps, if any.
template <typename Visit>
void each_mapping(const std::string& maps, Visit visit) {
  const std::string buffers = " " + config()->folder + "/buffers/";
  for (std::size_t start = 0, end = 0; (end = maps.find('\n', start)) != std::string::npos; start = end + 1) {
    const std::string line = maps.substr(start, end - start);
    const std::size_t found = line.find(buffers);
    visit(line,
          found == std::string::npos ? std::nullopt : Buffer::parse(line.substr(found + buffers.size())));
  }
}

// As show_map_vma prints a mapping of the device file.
std::string as_device_mapping(const std::string& line, const Buffer& buffer) {
  const std::string device = path_of({buffer.domain == Domain::kRegisters, buffer.gpu});
  struct stat status{};
  stat(device.c_str(), &status);
  int length = 0;
  std::uint64_t offset = 0;
  std::sscanf(line.c_str(), "%*s %*s%n %" SCNx64, &length, &offset);
  const std::string numbers =
      format("%.*s %08" PRIx64 " %02x:%02x %ju", length, line.c_str(), buffer.mmap_offset() + offset,
             major(status.st_dev), minor(status.st_dev), std::uintmax_t{status.st_ino});
  return format("%-72s %s", numbers.c_str(), device.c_str());
}

std::optional<std::string> memory_map(const std::string& path) {
  std::string shown;
  bool changed = false;
  each_mapping(read_whole(path), [&](const std::string& line, const std::optional<Buffer>& buffer) {
    shown += (buffer ? as_device_mapping(line, *buffer) : line) + "\n";
    changed |= buffer.has_value();
  });
  return changed ? std::optional(shown) : std::nullopt;
}

// As amdgpu_show_fdinfo. Every buffer in a GPU's address space is mapped in the process too.
std::optional<std::string> descriptor_info(const std::string& process, const std::string& fd) {
  struct stat status{};
  if (stat((process + "/fd/" + fd).c_str(), &status) != 0) return std::nullopt;
  const std::optional<Node> node = node_of(status.st_dev, status.st_ino);
  if (!node || node->is_kfd) return std::nullopt;
  const std::string host = read_whole(process + "/fdinfo/" + fd);
  std::uint64_t position = 0;
  if (std::sscanf(host.c_str(), "pos: %" SCNu64, &position) != 1) return std::nullopt;
  std::set<std::uint64_t> counted;
  std::array<std::uint64_t, 3> kib{};  // by domain
  if ((position & kAcquiredByKfd) != 0) {
    each_mapping(read_whole(process + "/maps"), [&](const std::string&, const std::optional<Buffer>& buffer) {
      if (buffer && buffer->gpu == node->gpu && counted.insert(buffer->serial).second) {
        kib.at(static_cast<std::size_t>(buffer->domain)) += buffer->size >> 10;
      }
    });
  }
  return host + format("drm-driver:\tamdgpu\ndrm-client-id:\t%" PRIu64
                       "\ndrm-pdev:\t%s\n"
                       "drm-memory-vram:\t%" PRIu64 " KiB\ndrm-memory-gtt: \t%" PRIu64 " KiB\n",
                       position & ~kAcquiredByKfd, config()->cards[node->gpu].pci_address.c_str(), kib[0],
                       kib[1]);
}

}  // namespace

bool may_be_proc_file(const char* path) {
  const std::string_view whole = path;
  const std::string_view name = whole.substr(whole.rfind('/') + 1);
  const bool is_number = !name.empty() && name.find_first_not_of("0123456789") == std::string_view::npos;
  return (!whole.starts_with('/') || whole.starts_with("/proc/")) &&
         (name == "maps" || name == "smaps" || is_number);
}

std::optional<std::string> proc_file(const std::string& path) {
  if (!path.starts_with("/proc/")) return std::nullopt;
  if (path.ends_with("maps")) return memory_map(path);
  const std::size_t folder = path.find("/fdinfo/");
  if (folder == std::string::npos) return std::nullopt;
  return descriptor_info(path.substr(0, folder), path.substr(path.rfind('/') + 1));
}

}  // namespace vgpu::preload
