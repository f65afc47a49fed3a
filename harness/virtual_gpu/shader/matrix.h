// Matrix instructions, with which a whole wave computes D = A * B + C.
#pragma once

#include "shader/instruction.h"

namespace vgpu::shader {

// Their encoding is VOP3P's, with other meanings for the modifiers. This accounts for every bit of it.
void decode_matrix(Instruction& instruction);

void multiply_matrices(Wave& wave, const Instruction& instruction);

// v_mfma_ld_scale_b32, the first half of a scaled product.
inline constexpr u32 kLoadScales = 44;

}  // namespace vgpu::shader
