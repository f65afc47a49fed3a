// Decodes the operands and modifiers of vector ALU instructions whose operation is known.
#pragma once

#include "shader/instruction.h"

namespace vgpu::shader {

// First sources that announce a second word of modifiers.
inline constexpr u32 kSdwa = 249;
inline constexpr u32 kDpp = 250;

void decode_short_vector(Instruction& instruction);  // VOP1, VOP2 and VOPC
void decode_long_vector(Instruction& instruction);   // VOP3 and VOP3P

}  // namespace vgpu::shader
