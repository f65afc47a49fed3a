#include "shader/operation.h"

namespace vgpu::shader {

Table::Table(Target target) : target_(target) {
  for (const auto add_family :
       {add_scalar_alu, add_control, add_scalar_memory, add_vector_integer, add_vector_narrow,
        add_vector_float, add_conversions, add_narrow_floats, add_float_helpers, add_comparisons,
        add_cross_lane, add_matrix_products, add_vector_memory, add_lds, add_names_only}) {
    add_family(*this);
  }
}

template <Target kTarget>
const Table& Table::of() {
  static const Table table(kTarget);
  return table;
}

const Operation* Table::find(Target target, Space space, u32 opcode) {
  const Table& table = target == Target::kGfx950   ? of<Target::kGfx950>()
                       : target == Target::kGfx942 ? of<Target::kGfx942>()
                                                   : of<Target::kGfx90a>();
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

void Table::add(u32 opcode, const Name& name, Handler execute, const Product& product) {
  Operation& operation = claim(Space::kVop3p, opcode, name);
  operation.execute = execute;
  operation.product = product;
}

}  // namespace vgpu::shader
