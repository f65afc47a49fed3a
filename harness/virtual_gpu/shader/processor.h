// What the interpreter knows of the GPU that it stands for.
#pragma once

#include <bitset>
#include <cstdint>

namespace vgpu::shader {

// Numbered as the kernel driver's gfx_target_version, so a later one is greater.
enum class Target : std::uint32_t { kGfx90a = 90010, kGfx942 = 90402, kGfx950 = 90500 };

constexpr std::uint64_t kMostWorkItems = 1024;  // in a workgroup

struct Processor {
  Target target = Target::kGfx90a;
  std::uint32_t dies = 1;
  std::uint32_t engines_per_die = 1;
  std::uint32_t compute_units = 1;  // on all dies together
  std::uint32_t clock_mhz = 1;
  std::bitset<512> switched_off{};  // by the queue's mask

  // In bytes: what a compute unit has, and the pieces in which a workgroup gets it.
  [[nodiscard]] std::uint32_t lds_size() const { return 128 * lds_granule(); }
  [[nodiscard]] std::uint32_t lds_granule() const { return target >= Target::kGfx950 ? 1280 : 512; }

  [[nodiscard]] std::uint32_t usable_units() const {
    return compute_units - static_cast<std::uint32_t>(switched_off.count());
  }

  // Workgroups are dealt out to the usable units in turn.
  [[nodiscard]] std::uint32_t unit_of(std::uint32_t workgroup) const {
    std::uint32_t unit = 0;
    for (std::uint32_t left = workgroup % usable_units(); switched_off[unit] || left > 0; ++unit)
      left -= switched_off[unit] ? 0 : 1;
    return unit;
  }
};

}  // namespace vgpu::shader
