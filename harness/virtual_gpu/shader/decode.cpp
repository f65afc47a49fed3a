#include "shader/decode.h"

#include "shader/decode_vector.h"
#include "shader/encoding.h"
#include "shader/matrix.h"

namespace vgpu::shader {
namespace {

// Opcodes whose length does not follow from their source fields.
constexpr u32 kVectorNop = 0;
constexpr u32 kGetPc = 28;
constexpr u32 kSetregImm32 = 20;
constexpr u32 kSetGprIdxOn = 17;

void refuse(Wave& /*wave*/, const Instruction& instruction) { unimplemented(instruction.refusal); }

void refuse_field(Wave& /*wave*/, const Instruction& instruction) {
  unimplemented(unread_field(instruction).c_str());
}

void identify(Instruction& instruction, const char* encoding, Space space, u32 opcode, u32 first_opcode = 0) {
  instruction.encoding = encoding;
  instruction.opcode = u16(opcode);
  instruction.operation = Table::find(instruction.target, space, first_opcode + opcode);
  if (instruction.operation != nullptr) instruction.execute = instruction.operation->execute;
}

// Returns whether a literal follows.
bool identify_scalar(Instruction& in) {
  in.destination.index = u16(in.field(22, 16));
  in.sources[0].code = u16(in.field(7, 0));
  in.sources[1].code = u16(in.field(15, 8));
  const bool first_is_literal = in.sources[0].code == kLiteral;
  const bool second_is_literal = in.sources[1].code == kLiteral;
  switch (in.field(29, 23)) {
    case 0x7f:
      identify(in, "SOPP", Space::kSopp, in.field(22, 16));
      return false;
    case 0x7e:
      identify(in, "SOPC", Space::kSopc, in.field(22, 16));
      return first_is_literal || (second_is_literal && in.opcode != kSetGprIdxOn);
    case 0x7d:
      identify(in, "SOP1", Space::kSop1, in.field(15, 8));
      return first_is_literal && in.opcode != kGetPc;
    default:
      break;
  }
  if (in.field(29, 28) == 3) {
    identify(in, "SOPK", Space::kSopk, in.field(27, 23));
    return in.opcode == kSetregImm32;
  }
  identify(in, "SOP2", Space::kSop2, in.field(29, 23));
  return first_is_literal || second_is_literal;
}

// Returns whether a second word follows.
bool identify_short_vector(Instruction& in) {
  switch (const u32 opcode = in.field(30, 25); opcode) {
    case 0x3f:
      identify(in, "VOP1", Space::kVop3, in.field(16, 9), vop1(0));
      if (in.opcode >= 128) in.operation = nullptr;  // these numbers belong to VOP3
      if (in.opcode == kVectorNop) return in.field(8, 0) == kDpp;
      break;
    case 0x3e:
      identify(in, "VOPC", Space::kVop3, in.field(24, 17));
      break;
    default:
      identify(in, "VOP2", Space::kVop3, opcode, vop2(0));
  }
  const u32 source = in.field(8, 0);
  return source == kLiteral || source == kSdwa || source == kDpp ||
         (in.operation != nullptr &&
          (in.operation->arithmetic.traits & (kLiteralSecond | kLiteralThird)) != 0);
}

// Returns whether the encoding exists.
bool identify_long(Instruction& in) {
  const auto unsupported = [&in](const char* encoding, u32 opcode) {
    in.encoding = encoding;
    in.opcode = u16(opcode);
  };
  switch (in.field(31, 26)) {
    case 0x30:
      identify(in, "SMEM", Space::kSmem, in.field(25, 18));
      break;
    case 0x34:
      if (in.field(25, 23) == 7) {
        identify(in, "VOP3P", Space::kVop3p, in.field(22, 16));
      } else {
        identify(in, "VOP3", Space::kVop3, in.field(25, 16));
      }
      break;
    case 0x36:
      identify(in, "DS", Space::kDs, in.field(24, 17));
      break;
    case 0x37:
      switch (in.field(15, 14)) {
        case 0:
          identify(in, "FLAT", Space::kFlat, in.field(24, 18));
          break;
        case 1:
          identify(in, "SCRATCH", Space::kScratch, in.field(24, 18));
          break;
        case 2:
          identify(in, "GLOBAL", Space::kGlobal, in.field(24, 18));
          break;
        default:
          unsupported("FLAT (reserved segment)", in.field(24, 18));
      }
      break;
    case 0x38:
      identify(in, "MUBUF", Space::kMubuf, in.field(24, 18));
      break;
    case 0x3a:
      unsupported("MTBUF", in.field(18, 15));
      break;
    case 0x3c:
      unsupported("MIMG", in.field(24, 18));
      break;
    default:
      unsupported("reserved encoding,", in.field(31, 26));
      return false;
  }
  return true;
}

}  // namespace

Instruction decode(Target target, AddressSpace& memory, u64 address) {
  Instruction in;
  in.target = target;
  in.address = address;
  const u32 first = memory.fetch(address);
  in.word = first;

  const bool is_short_vector = !in.flag(31);
  if (is_short_vector ? identify_short_vector(in) : !in.flag(30) ? identify_scalar(in) : identify_long(in)) {
    in.literal = memory.fetch(address + 4);
    in.word = join(first, in.literal);
    in.length = 8;
  }
  const bool implemented = in.operation != nullptr && in.operation->is_implemented();
  if (implemented && is_short_vector) decode_short_vector(in);
  if (implemented && in.field(31, 26) == 0x34)
    (in.operation->product.size != 0 ? decode_matrix : decode_long_vector)(in);
  if (!implemented || *in.refusal != '\0') {
    in.execute = refuse;
  } else if (!unread_field(in).empty()) {
    in.execute = refuse_field;
  }
  return in;
}

std::string name_of(const Instruction& instruction) {
  std::string name;
  if (instruction.operation == nullptr) {
    return name.append(instruction.encoding).append(" opcode ").append(std::to_string(instruction.opcode));
  }
  for (const char* piece : instruction.operation->name.pieces) name += piece;
  return name;
}

}  // namespace vgpu::shader
