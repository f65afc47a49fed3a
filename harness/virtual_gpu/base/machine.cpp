#include "base/machine.h"

#include <fcntl.h>
#include <sys/uio.h>

#include <algorithm>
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
  std::vector<std::pair<std::string, std::uint64_t>> figures;
  std::array<char, 32> word{};
  std::uint64_t value = 0;
  while (std::fscanf(file, " %31s %" SCNu64, word.data(), &value) == 2) {
    Card card{static_cast<std::uint32_t>(value), 0, ""};
    if (std::strcmp(word.data(), "gpu") != 0) {
      figures.emplace_back(word.data(), value);
    } else if (std::fscanf(file, "%u %31s", &card.render_minor, word.data()) == 2) {
      card.pci_address = word.data();
      machine.cards.push_back(card);
    }
  }
  std::fclose(file);
  const auto take = [&]<typename Field>(std::string_view name, Field& field) {
    const auto found = std::find_if(figures.begin(), figures.end(), [&](auto& f) { return f.first == name; });
    if (found == figures.end() || machine.cards.empty()) throw Fault(folder + "/machine is malformed");
    field = static_cast<Field>(found->second);
  };
  take("vram", machine.vram);
  take("gtt", machine.gtt);
  take("gfx_target_version", machine.gfx_target_version);
  take("legacy_ipc", machine.legacy_ipc);
  take("free_delay_ns", machine.free_delay_ns);
  take("device_id", machine.model.device_id);
  take("pci_revision", machine.model.pci_revision);
  take("external_revision", machine.model.external_revision);
  take("pcie_generation", machine.model.pcie_generation);
  take("dies", machine.model.dies);
  take("shader_engines", machine.model.shader_engines);
  take("compute_units", machine.model.compute_units);
  take("engine_mhz", machine.model.engine_mhz);
  take("memory_mhz", machine.model.memory_mhz);
  take("memory_width", machine.model.memory_width);
  take("compute_version", machine.model.compute_version);
  take("sdma_version", machine.model.sdma_version);
  take("sdma_engines", machine.model.sdma_engines);
  take("xgmi_sdma_engines", machine.model.xgmi_sdma_engines);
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
