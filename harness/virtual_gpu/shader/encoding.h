// Accounts for each bit of an instruction's encoding.
#pragma once

#include <string>

#include "shader/instruction.h"

namespace vgpu::shader {

// Names a bit or an operand of a decoded instruction that its handler would pass over. Empty if there is
// none.
std::string unread_field(const Instruction& instruction);

}  // namespace vgpu::shader
