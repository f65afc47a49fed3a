#include "base/machine.h"

#include <fcntl.h>
#include <sys/uio.h>

#include <array>
#include <cerrno>
#include <cinttypes>
#include <climits>
#include <cstdio>
#include <cstring>

#include "base/errors.h"

namespace vgpu {
namespace {

constexpr off_t kJournalLimit = 1 << 20;

// One write, so that the lines of different processes do not mix.
void write_line(int fd, std::string_view prefix, std::string_view message) {
  const auto part = [](std::string_view text) { return iovec{const_cast<char*>(text.data()), text.size()}; };
  const std::array parts{part(prefix), part(message), part("\n")};
  [[maybe_unused]] const ssize_t written = writev(fd, parts.data(), parts.size());
}

void append(std::string_view folder, std::string_view journal, std::string_view message) {
  std::array<char, PATH_MAX> path{};
  if (folder.size() + journal.size() >= path.size()) return;
  journal.copy(path.data() + folder.copy(path.data(), folder.size()), journal.size());
  const Descriptor file(open(path.data(), O_WRONLY | O_APPEND | O_CLOEXEC));
  if (!file) return;
  const off_t size = lseek(file.get(), 0, SEEK_END);
  if (size >= kJournalLimit) return;
  write_line(file.get(), "", message);
  if (size + static_cast<off_t>(message.size()) + 1 >= kJournalLimit) {
    write_line(file.get(), "", "(later messages were cut)");
  }
}

}  // namespace

Machine Machine::read(const std::string& folder) {
  std::FILE* file = std::fopen((folder + "/machine").c_str(), "re");
  if (file == nullptr) host_failed("read " + folder + "/machine");
  Machine machine;
  machine.folder = folder;
  int legacy_ipc = 0;
  const int fields =
      std::fscanf(file, " vram %" SCNu64 " gtt %" SCNu64 " legacy_ipc %d free_delay_ns %" SCNu64,
                  &machine.vram, &machine.gtt, &legacy_ipc, &machine.free_delay_ns);
  machine.legacy_ipc = legacy_ipc != 0;
  Card card;
  std::array<char, 16> address{};
  while (std::fscanf(file, " gpu %u %u %15s", &card.gpu_id, &card.render_minor, address.data()) == 3) {
    card.pci_address = address.data();
    machine.cards.push_back(card);
  }
  std::fclose(file);
  if (fields != 4 || machine.cards.empty()) throw Fault(folder + "/machine is malformed");
  return machine;
}

unsigned Machine::gpu_by_id(std::uint32_t gpu_id) const {
  for (unsigned gpu = 0; gpu < cards.size(); ++gpu) {
    if (cards[gpu].gpu_id == gpu_id) return gpu;
  }
  throw Refusal{EINVAL};
}

void Machine::log(std::string_view message) const {
  append(folder, "/log", format("amdgpu: pid %d: ", getpid()).append(message));
}

void report_fault(const char* folder, std::string_view message) {
  append(folder, "/faults", message);
  write_line(STDERR_FILENO, "hip-regress: virtual GPU: ", message);
}

}  // namespace vgpu
