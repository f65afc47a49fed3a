// Loads, stores and atomics between vector registers and memory, once each lane's address is known.
#pragma once

#include "shader/operation.h"

namespace vgpu::shader {

struct Transfer {
  Lanes low;  // of each lane's address
  Lanes high;
  u64 lanes = 0;     // the active lanes that are in range
  u64 swizzled = 0;  // lanes whose consecutive words lie a wave's width apart, as in scratch
  u32 data = 0;      // the first register of each operand
  u32 second = 0;
  u32 result = 0;
  bool returns = false;  // whether an atomic gives the old value

  void set_address(u32 lane, u64 address) {
    low[lane] = u32(address);
    high[lane] = u32(address >> 32);
  }
};

// Active lanes that are out of range read zero and write nothing.
void perform(Wave& wave, const Access& access, const Transfer& transfer);

// Updates memory atomically, and returns the old value.
u64 update_atomically(AddressSpace& memory, const Access& access, u64 address, u64 data, u64 second);

}  // namespace vgpu::shader
