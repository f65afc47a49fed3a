// The configuration that a GPU's folder describes, and the two journals that we keep there.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/posix.h"

namespace vgpu {

constexpr std::uint32_t kGpuClockKhz = 25'000;

inline std::uint64_t gpu_clock() { return now_ns() / (1'000'000 / kGpuClockKhz); }

struct Card {
  std::uint32_t gpu_id = 0;
  std::uint32_t render_minor = 0;
  std::string pci_address;
};

// The figures of `Model` in hip_regress/_devices/virtual/config.py that the driver's answers need.
struct Model {
  std::uint32_t device_id, pci_revision, chip_revision, external_revision, pcie_generation;
  std::uint32_t dies, shader_engines, compute_units, engine_mhz, memory_mhz, memory_width;
  std::uint32_t compute_version, sdma_version, sdma_engines, xgmi_sdma_engines;
};

struct Config {
  std::string folder;
  std::uint64_t vram = 0;
  std::uint64_t gtt = 0;
  // As in the topology: 90010 is gfx90a, and 90402 is gfx942.
  std::uint32_t gfx_target_version = 90010;
  bool legacy_ipc = true;
  std::uint32_t drm_minor = 0;
  std::uint64_t free_delay_ns = 0;
  Model model{};
  std::vector<Card> cards;

  static Config read(const std::string& folder);

  // The index in `cards`. Refuses an unknown ID with EINVAL.
  unsigned gpu_by_id(std::uint32_t gpu_id) const;

  // What the real driver would put in the kernel's log.
  void log(std::string_view message) const;
};

// Records a failure of ours, in the folder and on stderr. Safe in a signal handler.
void report_fault(const char* folder, std::string_view message);

}  // namespace vgpu
