// The registers, LDS and scratch that one workgroup occupies, and the turns that its waves take.
#pragma once

#include <cstdlib>
#include <vector>

#include "shader/code.h"
#include "shader/launch.h"

namespace vgpu::shader {

// What the workgroups of one dispatch have in common.
struct Shared {
  const Launch& launch;
  Code& code;
  Step* entry;
  const Host& host;
  u32 started = 0;
  u32 sleeps = 0;
};

// As on the hardware, nothing is cleared from one workgroup to the next.
class Workgroup {
 public:
  explicit Workgroup(Shared& shared);

  void start(const Triple& id, const Triple& size);
  // Runs until it ends or has had its share of time, and returns whether it has ended. Halts on a stop.
  bool run();

 private:
  Shared& shared_;
  AddressSpace memory_;
  std::vector<Wave> waves_;
  std::vector<Step*> resume_at_;
  std::vector<Lanes> vgprs_;
  std::vector<std::byte> lds_;
  // From calloc, so that the pages of a large stack cost nothing until they are used.
  std::unique_ptr<void, decltype(&std::free)> scratch_;
  u32 count_ = 0;
  u32 alive_ = 0;
  u32 at_barrier_ = 0;
};

}  // namespace vgpu::shader
