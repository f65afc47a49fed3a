// Turns machine code into instructions.
#pragma once

#include <string>

#include "shader/instruction.h"

namespace vgpu::shader {

// Reads no byte beyond the instruction. What cannot be run decodes too, and halts only when it is reached.
Instruction decode(Target target, AddressSpace& memory, u64 address);

// The mnemonic, or else the encoding and opcode.
std::string name_of(const Instruction& instruction);

}  // namespace vgpu::shader
