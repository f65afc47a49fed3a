// Runs a vector ALU instruction: fetches its sources, applies its modifiers, and writes the active lanes.
#pragma once

#include "shader/instruction.h"

namespace vgpu::shader {

void execute_modified(Wave& wave, const Instruction& instruction);
void execute_packed(Wave& wave, const Instruction& instruction);

struct PackedModifiers {
  bool takes_high;  // op_sel or op_sel_hi
  bool negate;      // neg_lo or neg_hi
};

inline PackedModifiers packed_modifiers(const Instruction& in, u32 source, bool high_pass) {
  if (high_pass) return {in.flag(source == 2 ? 14 : 59 + source), in.flag(8 + source)};
  return {in.flag(11 + source), in.flag(61 + source)};
}

}  // namespace vgpu::shader
