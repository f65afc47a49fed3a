#include "shader/operation.h"

namespace vgpu::shader {

void add_names_only(Table& table) { table.add(Space::kSopp, 16, "s_sendmsg", nullptr); }

}  // namespace vgpu::shader
