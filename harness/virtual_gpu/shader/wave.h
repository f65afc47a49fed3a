// The registers of one wave, and how an operand code reads them.
#pragma once

#include "shader/address_space.h"
#include "shader/halt.h"
#include "shader/lanes.h"
#include "shader/processor.h"

namespace vgpu::shader {

// Operand codes. Those under kScalarRegisters name a scalar register.
inline constexpr u32 kFlatScratch = 102;
inline constexpr u32 kVcc = 106;
inline constexpr u32 kM0 = 124;
inline constexpr u32 kExec = 126;
inline constexpr u32 kScalarRegisters = 128;
inline constexpr u32 kZero = 128;
inline constexpr u32 kLargestInlineInteger = 192;
inline constexpr u32 kSmallestInlineInteger = 208;
inline constexpr u32 kFirstInlineFloat = 240;
inline constexpr u32 kLiteral = 255;
inline constexpr u32 kFirstVgpr = 256;

constexpr bool is_inline_integer(u32 code) { return code >= kZero && code <= kSmallestInlineInteger; }
constexpr bool is_inline_float(u32 code) { return code - kFirstInlineFloat < 9; }

// How an instruction sees an operand. kFlag is a lane's bit in a 64-bit mask.
enum class Type : u8 { kNone, kFlag, kB16, kF16, kB32, kF32, kU64, kI64, kF64 };

constexpr bool is_wide(Type type) { return type >= Type::kU64; }
constexpr u32 registers_of(Type type) { return type == Type::kNone ? 0 : is_wide(type) ? 2 : 1; }
constexpr bool is_float(Type type) { return type == Type::kF16 || type == Type::kF32 || type == Type::kF64; }

// Bits of the MODE register.
inline constexpr u32 kRoundingAndDenormals = 0xff;
inline constexpr u32 kNearestWithDenormals = 0xf0;
inline constexpr u32 kClampNanToZero = 1U << 8;
inline constexpr u32 kIeeeMode = 1U << 9;
inline constexpr u32 kHalfOverflowClamps = 1U << 23;
inline constexpr u32 kVgprIndexing = 1U << 27;

struct Wave {
  // What the last instruction asks of the scheduler.
  enum class State : u8 { kRunning, kJumping, kYielding, kSleeping, kInterrupting, kAtBarrier, kEnded };

  std::array<u32, kScalarRegisters> sgprs{};
  bool scc = false;
  State state = State::kEnded;
  u32 mode = 0;
  u64 pc = 0;  // where to go on; not kept current while the wave runs straight ahead
  Lanes* vgprs = nullptr;
  u32 vgpr_count = 0;  // the accumulation registers included
  u32 first_agpr = 0;
  u32 workgroup = 0;  // how many of the dispatch's started before its own
  const Processor* processor = nullptr;
  AddressSpace* memory = nullptr;

  [[nodiscard]] u64 exec() const { return pair(kExec); }

  [[nodiscard]] u64 pair(u32 code) const {
    if (code + 1 >= kScalarRegisters) unimplemented("a scalar register that does not exist");
    return join(sgprs[code], sgprs[code + 1]);
  }

  void set_pair(u32 code, u64 value) {
    u32* both = scalars(code, 2);
    std::memcpy(both, &value, sizeof value);
  }

  u32* scalars(u32 first, u32 count) {
    if (first + count > kScalarRegisters) unimplemented("a scalar register that does not exist");
    return &sgprs[first];
  }

  [[nodiscard]] Lanes* vectors(u32 first, u32 count) const {
    if (first + count > vgpr_count) unimplemented("a vector register that the kernel does not declare");
    return vgprs + first;
  }

  [[nodiscard]] Lanes& vgpr(u32 index) const { return *vectors(index, 1); }

  // The value of a scalar register or a constant.
  [[nodiscard]] u64 scalar(u32 code, Type type, u32 literal = 0) const {
    if (code < kScalarRegisters) return is_wide(type) || type == Type::kFlag ? pair(code) : sgprs[code];
    return code <= kLargestInlineInteger ? code - kZero : constant(code, type, literal);
  }

  void jump(u64 address) {
    pc = address;
    state = State::kJumping;
  }

 private:
  [[nodiscard]] u64 constant(u32 code, Type type, u32 literal) const;
};

}  // namespace vgpu::shader
