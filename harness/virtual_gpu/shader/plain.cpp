#include "shader/plain.h"

#include <algorithm>

#include "shader/vector_alu.h"

namespace vgpu::shader {
namespace {

void execute_any(Wave& wave, const Instruction& in) {
  if (mode_modifies(wave, in)) return execute_modified(wave, in);
  const Arithmetic& arithmetic = in.operation->arithmetic;
  std::array<Lanes, 2> partial;
  Lanes flags;
  const u64 active = wave.exec();
  Lanes* destination = wave.vectors(0, in.vgprs_needed) + in.destination.index;
  LaneOperands operands{
      {}, active == kAllLanes ? destination : partial.data(), &flags, arithmetic.function, in.opcode, false};
  for (u32 index = 0; index < 4 && arithmetic.sources[index] != Type::kNone; ++index)
    operands.sources[index] = plain_source(wave, in, index, arithmetic.sources[index]);
  arithmetic.kernel(operands);
  if (active != kAllLanes) {
    for (u32 index = 0; index < registers_of(arithmetic.result); ++index)
      blend(destination[index], partial[index], active);
  }
  if (arithmetic.writes_flag) write_flags(wave, in, flags, active);
}

}  // namespace

void make_plain(Instruction& in) {
  const Arithmetic& arithmetic = in.operation->arithmetic;
  if (arithmetic.result == Type::kNone) in.destination.index = 0;  // the field held no vector register
  in.vgprs_needed = in.destination.index + registers_of(arithmetic.result);
  for (u32 index = 0; index < 4 && arithmetic.sources[index] != Type::kNone; ++index) {
    const u32 code = in.sources[index].code;
    if (code < kFirstVgpr) {
      in.spreads[index] = std::make_unique<Spread>();
    } else {
      const u32 end = code - kFirstVgpr + registers_of(arithmetic.sources[index]);
      in.vgprs_needed = std::max(in.vgprs_needed, end);
    }
  }
  in.execute = arithmetic.whole_wave != nullptr ? arithmetic.whole_wave : fastest<execute_any>();
}

void execute_plain(Wave& wave, const Instruction& in) { fastest<execute_any>()(wave, in); }

}  // namespace vgpu::shader
