#include "shader/halt.h"

#include "shader/dispatch.h"

namespace vgpu::shader {

void unimplemented(const char* what) { throw Outcome{Outcome::Kind::kUnimplemented, 0, false, what}; }

void memory_fault(std::uint64_t address, bool read_only) {
  throw Outcome{Outcome::Kind::kMemoryFault, address, read_only, ""};
}

void stopped() { throw Outcome{Outcome::Kind::kStopped, 0, false, "stopped"}; }

void trap(std::uint32_t id) { throw Outcome{Outcome::Kind::kTrap, 0, false, "trap " + std::to_string(id)}; }

}  // namespace vgpu::shader
