#include "base/config.h"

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
#include "base/posix.h"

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

Config Config::read(const std::string& folder) {
  std::FILE* file = std::fopen((folder + "/config").c_str(), "re");
  if (file == nullptr) host_failed("read " + folder + "/config");
  Config config;
  config.folder = folder;
  std::vector<std::pair<std::string, std::uint64_t>> figures;
  std::array<char, 32> word{};
  std::uint64_t value = 0;
  while (std::fscanf(file, " %31s %" SCNu64, word.data(), &value) == 2) {
    Card card{static_cast<std::uint32_t>(value), 0, ""};
    if (std::strcmp(word.data(), "gpu") != 0) {
      figures.emplace_back(word.data(), value);
    } else if (std::fscanf(file, "%u %31s", &card.render_minor, word.data()) == 2) {
      card.pci_address = word.data();
      config.cards.push_back(card);
    }
  }
  std::fclose(file);
  const auto take = [&]<typename Field>(std::string_view name, Field& field) {
    const auto found = std::find_if(figures.begin(), figures.end(), [&](auto& f) { return f.first == name; });
    if (found == figures.end() || config.cards.empty()) throw Fault(folder + "/config is malformed");
    field = static_cast<Field>(found->second);
  };
  take("vram", config.vram);
  take("gtt", config.gtt);
  take("gfx_target_version", config.gfx_target_version);
  take("legacy_ipc", config.legacy_ipc);
  take("drm_minor", config.drm_minor);
  take("free_delay_ns", config.free_delay_ns);
  take("device_id", config.model.device_id);
  take("pci_revision", config.model.pci_revision);
  take("chip_revision", config.model.chip_revision);
  take("external_revision", config.model.external_revision);
  take("pcie_generation", config.model.pcie_generation);
  take("dies", config.model.dies);
  take("shader_engines", config.model.shader_engines);
  take("compute_units", config.model.compute_units);
  take("engine_mhz", config.model.engine_mhz);
  take("memory_mhz", config.model.memory_mhz);
  take("memory_width", config.model.memory_width);
  take("compute_version", config.model.compute_version);
  take("sdma_version", config.model.sdma_version);
  take("sdma_engines", config.model.sdma_engines);
  take("xgmi_sdma_engines", config.model.xgmi_sdma_engines);
  return config;
}

unsigned Config::gpu_by_id(std::uint32_t gpu_id) const {
  for (unsigned gpu = 0; gpu < cards.size(); ++gpu) {
    if (cards[gpu].gpu_id == gpu_id) return gpu;
  }
  throw Refusal{EINVAL};
}

void Config::log(std::string_view message) const {
  append(folder, "/log", format("amdgpu: pid %d: ", host_pid()).append(message));
}

void report_fault(const char* folder, std::string_view message) {
  append(folder, "/faults", message);
  write_line(STDERR_FILENO, "hip-regress: virtual GPU: ", message);
}

}  // namespace vgpu
