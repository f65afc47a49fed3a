// The short way through a vector ALU instruction that has no modifiers.
#pragma once

#include "shader/instruction.h"

namespace vgpu::shader {

// A source is two registers if it is wide. A flag is all ones or all zeros in each lane.
struct LaneOperands {
  std::array<const Lanes*, 4> sources;
  Lanes* result;
  Lanes* flags;
  void (*function)();
  u32 opcode;
  bool clamp;
};

// Works out beforehand what it can, and sets the instruction's handler.
void make_plain(Instruction& in);

void execute_plain(Wave& wave, const Instruction& in);

inline bool mode_modifies(const Wave& wave, const Instruction& in) {
  if ((wave.mode & kVgprIndexing) != 0) return true;
  return in.uses_floats &&
         (wave.mode & (kRoundingAndDenormals | kHalfOverflowClamps)) != kNearestWithDenormals;
}

inline void spread_over(std::array<Lanes, 2>& lanes, u64 value, Type type) {
  if (type == Type::kFlag) return expand(lanes[0], value);
  broadcast(lanes[0], u32(value));
  if (is_wide(type)) broadcast(lanes[1], u32(value >> 32));
}

// The caller has checked that the wave has the instruction's `vgprs_needed`.
inline const Lanes* plain_source(const Wave& wave, const Instruction& in, u32 index, Type type) {
  const u32 code = in.sources[index].code;
  if (code >= kFirstVgpr) return wave.vgprs + (code - kFirstVgpr);
  const u64 value = wave.scalar(code, type, in.literal);
  Spread& spread = *in.spreads[index];
  if (spread.value != value) {
    spread.value = value;
    spread_over(spread.lanes, value, type);
  }
  return spread.lanes.data();
}

inline void write_flags(Wave& wave, const Instruction& in, const Lanes& flags, u64 active) {
  const u64 mask = collect(flags) & active;
  wave.set_pair(in.flag_destination, mask);
  if (in.operation->arithmetic.has(kWritesExec)) wave.set_pair(kExec, mask);
}

// execute_plain(), compiled for one kernel and a wave whose lanes are all active.
template <auto kKernel, bool kWritesFlag, Type... kSources>
void execute_whole(Wave& wave, const Instruction& in) {
  if (wave.exec() != kAllLanes || in.vgprs_needed > wave.vgpr_count || mode_modifies(wave, in))
    return execute_plain(wave, in);
  Lanes flags;
  u32 index = 0;
  kKernel(LaneOperands{{plain_source(wave, in, index++, kSources)...},
                       wave.vgprs + in.destination.index,
                       &flags,
                       nullptr,
                       in.opcode,
                       false});
  if (kWritesFlag) write_flags(wave, in, flags, kAllLanes);
}

}  // namespace vgpu::shader
