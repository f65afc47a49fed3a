#include "shader/operation.h"

namespace vgpu::shader {

Table::Table(Target target) : target_(target) {
  for (const auto add_family :
       {add_scalar_alu, add_control, add_scalar_memory, add_vector_integer, add_vector_narrow,
        add_vector_float, add_conversions, add_eight_bit_floats, add_float_helpers, add_comparisons,
        add_cross_lane, add_vector_memory, add_lds, add_names_only}) {
    add_family(*this);
  }
}

const Operation* Table::find(Target target, Space space, u32 opcode) {
  static const Table gfx90a(Target::kGfx90a);
  static const Table gfx942(Target::kGfx942);
  const Table& table = target == Target::kGfx942 ? gfx942 : gfx90a;
  const u16 position = table.positions_[u32(space)][opcode];
  return position == 0 ? nullptr : &table.operations_[position];
}

Operation& Table::claim(Space space, u32 opcode, const Name& name) {
  positions_.at(u32(space)).at(opcode) = ++count_;
  Operation& operation = operations_.at(count_);
  operation.name = name;
  return operation;
}

void Table::add(Space space, u32 opcode, const Name& name, Handler execute, const Access& access) {
  Operation& operation = claim(space, opcode, name);
  operation.execute = execute;
  operation.access = access;
}

void Table::add(Space space, u32 opcode, const Name& name, const Arithmetic& arithmetic, u16 traits) {
  Arithmetic& stored = claim(space, opcode, name).arithmetic;
  stored = arithmetic;
  stored.traits |= traits;
}

}  // namespace vgpu::shader
