// The instruction sets that the interpreter knows.
#pragma once

#include <cstdint>

namespace vgpu::shader {

// Numbered as the kernel driver's gfx_target_version.
enum class Target : std::uint32_t { kGfx90a = 90010, kGfx942 = 90402 };

}  // namespace vgpu::shader
