// The ways in which an instruction ends a dispatch early. Each throws an Outcome, which run() returns.
#pragma once

#include <cstdint>

namespace vgpu::shader {

[[noreturn]] void unimplemented(const char* what);
[[noreturn]] void memory_fault(std::uint64_t address, bool read_only = false);
[[noreturn]] void stopped();
[[noreturn]] void trap(std::uint32_t id);

}  // namespace vgpu::shader
