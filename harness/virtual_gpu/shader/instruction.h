// One decoded instruction.
#pragma once

#include <memory>

#include "shader/operation.h"

namespace vgpu::shader {

// A part of a 32-bit register, numbered as SDWA does.
enum class Select : u8 { kByte0, kByte1, kByte2, kByte3, kWord0, kWord1, kDword };

struct Source {
  u16 code = kVcc;  // the implied operand of the short encodings
  Select select = Select::kDword;
  bool sign_extend = false;
  bool absolute = false;
  bool negate = false;
  bool from_half = false;  // an f16 that the instruction widens

  [[nodiscard]] bool has_modifier() const {
    return negate || absolute || from_half || select != Select::kDword;
  }
};

struct Destination {
  enum class Rest : u8 { kZero, kSignExtend, kPreserve };  // what becomes of the bits not selected

  u16 index = 0;
  Select select = Select::kDword;
  Rest rest = Rest::kZero;
  bool clamp = false;
  u8 scale = 0;  // omod: none, times 2, times 4, half
};

// A scalar source, spread over the lanes. It is kept because it is most often the same the next time.
struct Spread {
  std::array<Lanes, 2> lanes{};
  u64 value = 0;
};

struct Instruction {
  Handler execute = nullptr;
  const Operation* operation = nullptr;  // null if the opcode is unknown
  const char* encoding = "";
  const char* refusal = "";  // the modifier that keeps it from running, if one does
  u64 address = 0;
  u64 word = 0;  // the first eight bytes; memory instructions take their fields from here
  Target target = Target::kGfx90a;
  u32 literal = 0;
  u16 opcode = 0;
  u8 length = 4;
  bool has_dpp = false;
  bool uses_floats = false;
  u16 flag_destination = kVcc;
  Destination destination;
  std::array<Source, 4> sources;

  // Set by make_plain().
  u32 vgprs_needed = 0;
  std::array<std::unique_ptr<Spread>, 4> spreads;  // null for a vector register

  [[nodiscard]] u32 field(u32 high, u32 low) const { return bits(word, high, low); }
  [[nodiscard]] bool flag(u32 index) const { return bit(word, index); }
  [[nodiscard]] u64 end() const { return address + length; }
};

}  // namespace vgpu::shader
