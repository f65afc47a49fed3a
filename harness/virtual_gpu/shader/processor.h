// What the interpreter knows of the GPU that it stands for.
#pragma once

#include <cstdint>

namespace vgpu::shader {

// Numbered as the kernel driver's gfx_target_version.
enum class Target : std::uint32_t { kGfx90a = 90010, kGfx942 = 90402 };

struct Processor {
  Target target = Target::kGfx90a;
  std::uint32_t dies = 1;
  std::uint32_t engines_per_die = 1;
  std::uint32_t compute_units = 1;  // on all dies together
  std::uint32_t clock_mhz = 1;
};

}  // namespace vgpu::shader
