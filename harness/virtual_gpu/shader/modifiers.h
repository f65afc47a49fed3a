// What SDWA, DPP, the VOP3 modifiers and the MODE register do to a vector instruction's sources and result.
#pragma once

#include "shader/instruction.h"

namespace vgpu::shader {

using Value = std::array<Lanes, 2>;  // low and high words

void require_supported_mode(u32 mode, const Arithmetic& arithmetic);

// DPP. Returns those of the active lanes that are still to be written.
u64 move_across_lanes(const Instruction& instruction, Value& value, u32 registers, u64 active);

bool modifies(const Source& source, Type type, u32 mode, const Arithmetic& arithmetic);
void modify_source(Value& value, const Source& source, Type type, u32 mode, const Arithmetic& arithmetic);

// omod, clamp and the flushing of a floating-point result.
void modify_result(Value& value, const Destination& destination, u32 mode, const Arithmetic& arithmetic);

// Moves the result to the selected part of the register, whose present value is `old`.
void place_result(Lanes& result, const Lanes& old, const Destination& destination);

}  // namespace vgpu::shader
