// A field that an opcode has no use for, such as the second source of a move, has no effect on the hardware
// either. Modifiers that only some opcodes allow are checked where they are decoded.
#include "shader/encoding.h"

#include <algorithm>

#include "base/fields.h"
#include "shader/decode_vector.h"
#include "shader/matrix.h"

namespace vgpu::shader {
namespace {

using Encoding = Fields<2>;

constexpr u32 kAddressOff = 0x7f;

// XNACK_MASK, the trap handler's registers, and a number that is reserved.
bool is_foreign_register(u32 code) {
  return code == 104 || code == 105 || (code >= 108 && code < kM0) || code == 125;
}

// Each of these returns the scalar operands that only it knows of.
using Scalars = std::array<u32, 3>;

Scalars read_scalar_memory(Encoding& bits) {
  const u32 base = 2 * bits.take(0, 0, 6);
  const u32 data = bits.take(0, 6, 7);
  const bool has_second_offset = bits.flag(0, 14);
  bits.ignore(0, 15, 1, kNoCaches);
  bits.take(0, 16, 16);
  const bool has_immediate = bits.flag(0, 17);
  if (has_immediate) bits.take(1, 0, 21);
  return {base, data, has_second_offset ? bits.take(1, 25, 7) : has_immediate ? 0 : bits.take(1, 0, 7)};
}

Scalars read_flat(Encoding& bits) {
  const bool is_flat = bits.take(0, 14, 2) == 0;
  bits.take(0, 0, is_flat ? 12 : 13);
  bits.take(0, 13, 4);
  bits.ignore(0, 17, 1, kNoCaches);
  bits.take(0, 18, 7);
  bits.ignore(0, 25, 1, kNoCaches);
  bits.take(0, 26, 6);
  bits.take(1, 0, 16);
  bits.take(1, 23, 9);
  // A flat access has no scalar address. Assemblers write that as zero or as "off".
  Encoding peek = bits;
  return {is_flat && peek.take(1, 16, 7) != kAddressOff ? 0 : bits.take(1, 16, 7)};
}

Scalars read_buffer(Encoding& bits) {
  bits.take(0, 0, 15);
  bits.ignore(0, 15, 1, kNoCaches);
  bits.take(0, 16, 1);
  bits.ignore(0, 17, 1, kNoCaches);
  bits.take(0, 18, 7);
  bits.take(0, 26, 6);
  bits.take(1, 0, 16);
  bits.take(1, 23, 1);
  return {4 * bits.take(1, 16, 5), bits.take(1, 24, 8)};
}

void read_sdwa(Encoding& bits, const Arithmetic& arithmetic) {
  bits.take(1, 0, 8);
  if (arithmetic.result != Type::kNone || bits.flag(1, 15)) bits.take(1, 8, 8);
  for (u32 index = 0; index < 2; ++index) {
    bits.take(1, 16 + 8 * index, arithmetic.sources[index] == Type::kNone ? 3 : 6);
    if (arithmetic.sources[index] != Type::kNone) bits.take(1, 23 + 8 * index, 1);
  }
}

void read_packed(Encoding& bits, const Instruction& in) {
  constexpr u32 kMovePair = 51;
  bits.take(0, 0, 8);
  bits.take(0, 14, 18);
  bits.take(1, 0, 29);
  for (u32 index = 0; index < 3; ++index) {
    const bool is_source = in.operation->arithmetic.sources[index] != Type::kNone;
    if (is_source || ((in.opcode == kMovePair || in.opcode == kLoadScales) && index < 2))
      bits.take(0, 11 + index, 1);
    if (!is_source) continue;
    bits.take(0, 8 + index, 1);
    bits.take(1, 29 + index, 1);
  }
}

Scalars read_fields(Encoding& bits, const Instruction& in) {
  switch (in.field(31, 26)) {
    case 0x30:
      return read_scalar_memory(bits);
    case 0x37:
      return read_flat(bits);
    case 0x38:
      return read_buffer(bits);
    default:
      break;
  }
  const bool is_short_vector = !in.flag(31);
  if (in.field(31, 23) == (0x34 << 3 | 7) && in.operation->product.size == 0) {
    read_packed(bits, in);
  } else if (is_short_vector && in.has_dpp) {
    bits.take(0);
    bits.take(1, 0, 17);
    bits.take(1, 19, 13);
  } else if (is_short_vector && in.field(8, 0) == kSdwa) {
    bits.take(0);
    read_sdwa(bits, in.operation->arithmetic);
  } else {  // these have no spare bit
    bits.pair(0);
  }
  const bool is_scalar = in.field(31, 30) == 2;
  const bool has_immediate = is_scalar && in.field(29, 28) == 3 && in.field(29, 23) < 0x7d;
  if (is_scalar && in.field(29, 23) == 0x7f) return {};
  if (has_immediate) return {in.destination.index};
  if (is_scalar) {
    const u32 second = in.field(29, 23) == 0x7d ? 0 : in.sources[1].code;
    return {in.field(29, 23) == 0x7e ? 0U : in.destination.index, in.sources[0].code, second};
  }
  return {in.sources[0].code, in.sources[1].code, in.sources[2].code};
}

}  // namespace

std::string unread_field(const Instruction& instruction) {
  Encoding bits({u32(instruction.word), u32(instruction.word >> 32)});
  const Scalars scalars = read_fields(bits, instruction);
  const bool writes_foreign =
      instruction.operation->arithmetic.writes_flag && is_foreign_register(instruction.flag_destination);
  if (writes_foreign || std::any_of(scalars.begin(), scalars.end(), is_foreign_register))
    return "a register of the trap handler or of XNACK";
  if (instruction.field(31, 26) == 0x38 && scalars[1] == kLiteral) return "a literal in a 64-bit encoding";
  return bits.unread();
}

}  // namespace vgpu::shader
