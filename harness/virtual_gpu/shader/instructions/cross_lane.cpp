// Moves between lanes, and between the scalar, vector and accumulation registers.
#include "shader/instruction.h"
#include "shader/lane_kernel.h"
#include "shader/vector_alu.h"

namespace vgpu::shader {
namespace {

void refuse_indexing(const Wave& wave) {
  if ((wave.mode & kVgprIndexing) != 0) unimplemented("register indexing");
}

// `bank` is added to the number of a vector register.
Lanes read(const Wave& wave, const Instruction& in, u32 source, u32 bank = 0) {
  refuse_indexing(wave);
  const u32 code = in.sources[source].code;
  if (code >= kFirstVgpr) return wave.vgpr(bank + code - kFirstVgpr);
  Lanes value;
  broadcast(value, u32(wave.scalar(code, Type::kB32, in.literal)));
  return value;
}

u32 chosen_lane(const Wave& wave, const Instruction& in) {
  return u32(wave.scalar(in.sources[1].code, Type::kB32) % kLanes);
}

void read_lane(Wave& wave, const Instruction& in, u32 lane) {
  *wave.scalars(in.destination.index, 1) = read(wave, in, 0)[lane];
}

template <bool kFromAccumulator, bool kToAccumulator>
void move(Wave& wave, const Instruction& in) {
  const Lanes value = read(wave, in, 0, kFromAccumulator ? wave.first_agpr : 0);
  blend(wave.vgpr(in.destination.index + (kToAccumulator ? wave.first_agpr : 0)), value, wave.exec());
}

void swap(Wave& wave, const Instruction& in) {
  if (in.sources[0].code < kFirstVgpr) unimplemented("a source that is not a vector register");
  const Lanes old = wave.vgpr(in.destination.index);
  move<false, false>(wave, in);
  blend(wave.vgpr(in.sources[0].code - kFirstVgpr), old, wave.exec());
}

// Exchanges the destination's odd rows of kRow lanes with the source's even ones.
template <u32 kRow>
void swap_rows(Wave& wave, const Instruction& in) {
  refuse_indexing(wave);
  if (in.sources[0].code < kFirstVgpr) unimplemented("a source that is not a vector register");
  if (wave.exec() != kAllLanes) unimplemented("inactive lanes");
  Lanes& odd = wave.vgpr(in.destination.index);
  Lanes& even = wave.vgpr(in.sources[0].code - kFirstVgpr);
  for (u32 lane = 0; lane < kLanes; ++lane) {
    if (lane / kRow % 2 == 0) std::swap(even[lane], odd[lane + kRow]);
  }
}

// The result is a word of the first source, then a word of the second; op_sel chooses each.
void move_pair(Wave& wave, const Instruction& in) {
  refuse_indexing(wave);
  Lanes* destination = wave.vectors(in.destination.index, 2);
  // The first word must not overwrite the second source, nor either word an inactive lane.
  const bool in_place = wave.exec() == kAllLanes && in.sources[1].code < kFirstVgpr;
  std::array<Lanes, 2> spare;
  Lanes* words = in_place ? destination : spare.data();
  for (u32 index = 0; index < 2; ++index) {
    const u32 code = in.sources[index].code;
    const u32 upper = packed_modifiers(in, index, false).takes_high ? 1 : 0;
    if (code >= kFirstVgpr) {
      words[index] = wave.vgpr(code - kFirstVgpr + upper);
    } else {
      const Type type = code < kScalarRegisters ? Type::kU64 : Type::kB32;
      broadcast(words[index], u32(wave.scalar(code, type) >> (32 * upper)));
    }
  }
  if (in_place) return;
  for (u32 index = 0; index < 2; ++index) blend(destination[index], spare[index], wave.exec());
}

// Counts the bits of one half of a mask that belong to lower lanes.
template <u32 kFirstLane>
void count_lower_lanes(const LaneOperands& operands) {
  for (u32 lane = 0; lane < kLanes; ++lane) {
    const u32 lower = u32(((u64{1} << lane) - 1) >> kFirstLane);
    const u32 count = u32(std::popcount(get<u32>(operands.sources[0], lane) & lower));
    put(operands.result, lane, count + get<u32>(operands.sources[1], lane));
  }
}

}  // namespace

void add_cross_lane(Table& table) {
  using In = const Instruction&;
  table.add(Space::kVop3, vop1(0), "v_nop", [](Wave&, In) {});
  table.add(Space::kVop3, vop1(2), "v_readfirstlane_b32",
            [](Wave& wave, In in) { read_lane(wave, in, u32(std::countr_zero(wave.exec())) % kLanes); });
  table.add(Space::kVop3, 649, "v_readlane_b32",
            [](Wave& wave, In in) { read_lane(wave, in, chosen_lane(wave, in)); });
  table.add(Space::kVop3, 650, "v_writelane_b32", [](Wave& wave, In in) {
    wave.vgpr(in.destination.index)[chosen_lane(wave, in)] = read(wave, in, 0)[0];
  });
  table.add(Space::kVop3, vop1(81), "v_swap_b32", swap);
  table.add(Space::kVop3, vop1(82), "v_accvgpr_mov_b32", move<true, true>);
  table.add(Space::kVop3p, 88, "v_accvgpr_read_b32", move<true, false>);
  table.add(Space::kVop3p, 89, "v_accvgpr_write_b32", move<false, true>);
  table.add(Space::kVop3p, 51, "v_pk_mov_b32", widest<move_pair>());
  if (table.is_from(Target::kGfx950)) {
    table.add(Space::kVop3, vop1(89), "v_permlane16_swap_b32", swap_rows<16>);
    table.add(Space::kVop3, vop1(90), "v_permlane32_swap_b32", swap_rows<32>);
  }

  const std::array<Type, 4> sources{Type::kB32, Type::kB32};
  table.add(Space::kVop3, 652, "v_mbcnt_lo_u32_b32", {count_lower_lanes<0>, nullptr, sources, Type::kB32}, 0);
  table.add(Space::kVop3, 653, "v_mbcnt_hi_u32_b32", {count_lower_lanes<32>, nullptr, sources, Type::kB32},
            0);
}

}  // namespace vgpu::shader
