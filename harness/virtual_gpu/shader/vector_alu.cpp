#include "shader/vector_alu.h"

#include "shader/modifiers.h"
#include "shader/plain.h"

namespace vgpu::shader {
namespace {

void fetch(const Wave& wave, const Instruction& in, u32 code, Type type, Value& value) {
  if (code < kFirstVgpr) return spread_over(value, wave.scalar(code, type, in.literal), type);
  const u32 count = registers_of(type);
  std::memcpy(value.data(), wave.vectors(code - kFirstVgpr, count), count * sizeof(Lanes));
}

// What s_set_gpr_idx_on adds to the register number of source 0, 1 or 2, or of the destination (3).
u32 index_offset(const Wave& wave, u32 operand) {
  const u32 m0 = wave.sgprs[kM0];
  return (wave.mode & kVgprIndexing) != 0 && bit(m0, 12 + operand) ? bits(m0, 7, 0) : 0;
}

// Computes every lane's result, and returns the lanes to write.
u64 compute(const Wave& wave, const Instruction& in, const std::array<Source, 4>& sources, Value& result,
            Lanes& flags) {
  const Arithmetic& arithmetic = in.operation->arithmetic;
  if (in.uses_floats) require_supported_mode(wave.mode, arithmetic);
  std::array<Value, 4> values;
  LaneOperands operands{{}, result.data(), &flags, arithmetic.function, in.opcode, in.destination.clamp};
  u64 active = wave.exec();
  for (u32 index = 0; index < 4 && arithmetic.sources[index] != Type::kNone; ++index) {
    const Source& source = sources[index];
    const Type type = arithmetic.sources[index];
    Value& value = values[index];
    const u32 code = source.code + (source.code >= kFirstVgpr ? index_offset(wave, index) : 0);
    const bool crosses_lanes = index == 0 && in.has_dpp;
    if (code >= kFirstVgpr && !crosses_lanes && !modifies(source, type, wave.mode, arithmetic)) {
      operands.sources[index] = wave.vectors(code - kFirstVgpr, registers_of(type));
      continue;
    }
    fetch(wave, in, code, source.from_half ? Type::kF16 : type, value);
    if (crosses_lanes) active = move_across_lanes(in, value, registers_of(type), active);
    modify_source(value, source, type, wave.mode, arithmetic);
    operands.sources[index] = value.data();
  }
  arithmetic.kernel(operands);
  if (is_float(arithmetic.result)) modify_result(result, in.destination, wave.mode, arithmetic);
  return active;
}

// The register or constant that holds the upper element of a packed pair of f32.
u16 upper_element(u32 code) {
  if (code < kScalarRegisters || code >= kFirstVgpr) return u16(code + 1);
  constexpr u32 kMinusOne = kLargestInlineInteger + 1;
  return u16(code - kMinusOne < 16 ? kMinusOne : kZero);
}

}  // namespace

void execute_modified(Wave& wave, const Instruction& in) {
  const Arithmetic& arithmetic = in.operation->arithmetic;
  Value result;
  Lanes flags;
  const u64 active = compute(wave, in, in.sources, result, flags);
  for (u32 index = 0; index < registers_of(arithmetic.result); ++index) {
    Lanes& destination = wave.vgpr(in.destination.index + index_offset(wave, 3) + index);
    place_result(result[index], destination, in.destination);
    blend(destination, result[index], active);
  }
  if (arithmetic.writes_flag) write_flags(wave, in, flags, active);
}

void execute_packed(Wave& wave, const Instruction& in) {
  const Type type = in.operation->arithmetic.result;
  const bool in_halves = type == Type::kB16 || type == Type::kF16;
  std::array<Value, 2> results;
  Lanes flags;
  for (u32 pass = 0; pass < 2; ++pass) {
    std::array<Source, 4> sources = in.sources;
    for (u32 index = 0; index < 3; ++index) {
      const PackedModifiers modifiers = packed_modifiers(in, index, pass == 1);
      sources[index].negate = modifiers.negate;
      if (modifiers.takes_high && in_halves) sources[index].select = Select::kWord1;
      if (modifiers.takes_high && !in_halves) sources[index].code = upper_element(sources[index].code);
    }
    compute(wave, in, sources, results[pass], flags);
  }
  if (in_halves) {
    for (u32 lane = 0; lane < kLanes; ++lane) results[0][0][lane] |= results[1][0][lane] << 16;
  }
  for (u32 index = 0; index < (in_halves ? 1U : 2U); ++index) {
    blend(wave.vgpr(in.destination.index + index_offset(wave, 3) + index), results[index][0], wave.exec());
  }
}

}  // namespace vgpu::shader
