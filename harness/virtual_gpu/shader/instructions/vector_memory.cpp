// Flat, global, scratch and buffer memory. They share their opcodes, and differ in how they form addresses.
#include "shader/instruction.h"
#include "shader/instructions/atomics.h"
#include "shader/transfer.h"

namespace vgpu::shader {
namespace {

constexpr u32 kNoScalarAddress = 0x7f;

// Scratch interleaves the lanes word by word.
u64 swizzle(u32 offset, u32 lane) { return u64{offset / 4} * 4 * kLanes + u64{lane} * 4 + offset % 4; }

void finish(Wave& wave, const Instruction& in, Transfer& transfer, u32 data, u32 result) {
  const u32 bank = in.flag(55) ? wave.first_agpr : 0;
  transfer.data = bank + data;
  transfer.second = transfer.data + in.operation->access.registers();
  transfer.result = bank + result;
  transfer.returns = in.flag(in.field(31, 26) == 0x38 ? 14 : 16);  // GLC, which gfx942 calls SC0
  perform(wave, in.operation->access, transfer);
}

void refuse_lds(bool asked) {
  if (asked) unimplemented("a transfer straight to LDS");
}

void finish_flat(Wave& wave, const Instruction& in, Transfer& transfer) {
  transfer.lanes = wave.exec();
  finish(wave, in, transfer, in.field(47, 40), in.field(63, 56));
}

// Each lane's address is `base` plus its registers; `high` is null if it has only one.
void offset_addresses(Transfer& transfer, const Lanes& low, const Lanes* high, u64 base) {
  static constexpr Lanes kNone{};
  const Lanes& upper = high != nullptr ? *high : kNone;
  VGPU_INDEPENDENT_LANES
  for (u32 lane = 0; lane < kLanes; ++lane) {
    const u32 sum = low[lane] + u32(base);
    transfer.low[lane] = sum;
    transfer.high[lane] = upper[lane] + u32(base >> 32) + (sum < u32(base) ? 1 : 0);
  }
}

void global(Wave& wave, const Instruction& in) {
  refuse_lds(in.flag(13));
  const u64 offset = u64(sign_extend(in.field(12, 0), 13));
  const bool has_base = in.field(54, 48) != kNoScalarAddress;
  const Lanes* address = wave.vectors(in.field(39, 32), has_base ? 1 : 2);
  Transfer transfer;
  offset_addresses(transfer, address[0], has_base ? nullptr : &address[1],
                   offset + (has_base ? wave.pair(in.field(54, 48)) : 0));
  finish_flat(wave, in, transfer);
}

void flat(Wave& wave, const Instruction& in) {
  refuse_lds(in.flag(13));
  const Lanes* address = wave.vectors(in.field(39, 32), 2);
  Transfer transfer;
  offset_addresses(transfer, address[0], &address[1], in.field(11, 0));
  Lanes is_private;
  for (u32 lane = 0; lane < kLanes; ++lane)
    is_private[lane] = transfer.high[lane] == kPrivateAperture >> 32 ? ~0U : 0;
  transfer.swizzled = collect(is_private) & wave.exec();
  for_each_lane(transfer.swizzled, [&](u32 lane) {
    transfer.set_address(lane, wave.pair(kFlatScratch) + swizzle(transfer.low[lane], lane));
  });
  finish_flat(wave, in, transfer);
}

void scratch(Wave& wave, const Instruction& in) {
  const bool has_base = in.field(54, 48) != kNoScalarAddress;
  // gfx90a adds a scalar or a vector register. Later ones add either, both or neither, and bit 13 tells.
  const bool is_gfx90a = in.target == Target::kGfx90a;
  refuse_lds(is_gfx90a && in.flag(13));
  const bool has_vector = is_gfx90a ? !has_base : in.flag(13);
  const u32 offset = u32(sign_extend(in.field(12, 0), 13)) + (has_base ? wave.sgprs[in.field(54, 48)] : 0);
  Transfer transfer;
  for (u32 lane = 0; lane < kLanes; ++lane) {
    const u32 start = has_vector ? wave.vgpr(in.field(39, 32))[lane] : 0;
    transfer.set_address(lane, wave.pair(kFlatScratch) + swizzle(start + offset, lane));
  }
  transfer.swizzled = kAllLanes;
  finish_flat(wave, in, transfer);
}

void buffer(Wave& wave, const Instruction& in) {
  refuse_lds(in.flag(16));
  const u32* descriptor = wave.scalars(4 * in.field(52, 48), 4);
  const u32 scalar_offset = u32(wave.scalar(in.field(63, 56), Type::kB32));
  const u64 base = join(descriptor[0], bits(descriptor[1], 15, 0)) + scalar_offset;
  const u64 stride = bits(descriptor[1], 29, 16);
  const u32 records = descriptor[2];
  const bool has_offset = in.flag(12);
  const bool has_index = in.flag(13);
  const bool swizzled = bit(descriptor[1], 31);
  const bool adds_lane = bit(descriptor[3], 23);
  if (swizzled != adds_lane || (swizzled && (has_index || bits(descriptor[3], 22, 21) != 3))) {
    unimplemented("a swizzled buffer that is not laid out like scratch");
  }
  // An untyped access has no use for the formats, and bit 27 is a cache's policy.
  constexpr u32 kUserVmReservedAndType = 3U << 19 | 7U << 24 | 15U << 28;
  if ((descriptor[3] & kUserVmReservedAndType) != 0)
    unimplemented("a descriptor that is not a plain buffer's");

  Transfer transfer;
  transfer.lanes = wave.exec();
  transfer.swizzled = swizzled ? kAllLanes : 0;
  const u32 bytes = in.operation->access.bytes;
  for (u32 lane = 0; lane < kLanes; ++lane) {
    const u32 index = has_index ? wave.vgpr(in.field(39, 32))[lane] : 0;
    const u32 offset =
        in.field(11, 0) + (has_offset ? wave.vgpr(in.field(39, 32) + (has_index ? 1 : 0))[lane] : 0);
    transfer.set_address(lane, base + (swizzled ? swizzle(offset, lane) : index * stride + offset));
    if (swizzled || !bit(transfer.lanes, lane)) continue;
    const u64 start = u64{offset} + scalar_offset;
    if (stride == 0 ? start >= records : index >= records) {
      transfer.lanes &= ~(u64{1} << lane);
    } else if (stride == 0 && start + bytes > records) {
      unimplemented("an access that is partly outside its buffer");
    }
  }
  finish(wave, in, transfer, in.field(47, 40), in.field(47, 40));
}

// The host's caches are coherent, but a store must not be overtaken by a later load.
void fence(Wave& /*wave*/, const Instruction& /*in*/) {
  static u32 word = 0;  // ThreadSanitizer does not support a bare fence
  __atomic_fetch_add(&word, 0, __ATOMIC_SEQ_CST);
}

void add_moves(Table& table, Space space, const char* prefix, Handler execute) {
  using Part = Access::Part;
  const auto load = [&](u32 opcode, const char* name, u8 bytes, bool is_signed = false,
                        Part part = Part::kWhole) {
    table.add(space, opcode, {prefix, "load_", name}, execute, {Access::Kind::kLoad, bytes, is_signed, part});
  };
  const auto store = [&](u32 opcode, const char* name, u8 bytes, Part part = Part::kWhole) {
    table.add(space, opcode, {prefix, "store_", name}, execute, {Access::Kind::kStore, bytes, false, part});
  };
  load(16, "ubyte", 1);
  load(17, "sbyte", 1, true);
  load(18, "ushort", 2);
  load(19, "sshort", 2, true);
  store(24, "byte", 1);
  store(25, "byte_d16_hi", 1, Part::kHighHalf);
  store(26, "short", 2);
  store(27, "short_d16_hi", 2, Part::kHighHalf);
  constexpr std::array kWords{"dword", "dwordx2", "dwordx3", "dwordx4"};
  for (u32 index = 0; index < kWords.size(); ++index) {
    load(20 + index, kWords[index], u8(4 * index + 4));
    store(28 + index, kWords[index], u8(4 * index + 4));
  }
  load(32, "ubyte_d16", 1, false, Part::kLowHalf);
  load(33, "ubyte_d16_hi", 1, false, Part::kHighHalf);
  load(34, "sbyte_d16", 1, true, Part::kLowHalf);
  load(35, "sbyte_d16_hi", 1, true, Part::kHighHalf);
  load(36, "short_d16", 2, false, Part::kLowHalf);
  load(37, "short_d16_hi", 2, false, Part::kHighHalf);
}

void add_moves_and_atomics(Table& table, Space space, const char* prefix, Handler execute) {
  using namespace atomics;
  add_moves(table, space, prefix, execute);
  add_integer_atomics(table, space, 64, prefix, execute);
  if (table.is_from(space == Space::kMubuf ? Target::kGfx950 : Target::kGfx942))
    table.add(space, 82, {prefix, "atomic_pk_add_bf16"}, execute, access(4, add_pairs<add_bf16>));
  if (table.is_from(Target::kGfx942) || space != Space::kFlat) {
    table.add(space, 77, {prefix, "atomic_add_f32"}, execute, access(4, add_float<float>));
    table.add(space, 78, {prefix, "atomic_pk_add_f16"}, execute, access(4, add_pairs<add_f16>));
  }
  table.add(space, 79, {prefix, "atomic_add_f64"}, execute, access(8, add_float<double>));
  table.add(space, 80, {prefix, "atomic_min_f64"}, execute, access(8, minimum<double>));
  table.add(space, 81, {prefix, "atomic_max_f64"}, execute, access(8, maximum<double>));
}

}  // namespace

void atomics::add_integer_atomics(Table& table, Space space, u32 first, const char* prefix, Handler execute) {
  struct Entry {
    const char* name;
    Access::Update narrow;
    Access::Update wide = narrow;
  };
  const std::array<Entry, 13> entries{{
      {"swap", exchange},
      {"cmpswap", compare_and_swap},
      {"add", add},
      {"sub", subtract},
      {"smin", minimum<i32>, minimum<i64>},
      {"umin", minimum<u64>},
      {"smax", maximum<i32>, maximum<i64>},
      {"umax", maximum<u64>},
      {"and", bit_and},
      {"or", bit_or},
      {"xor", bit_xor},
      {"inc", increment},
      {"dec", decrement},
  }};
  for (const Entry& entry : entries) {
    const bool has_second = entry.narrow == compare_and_swap;
    table.add(space, first, {prefix, "atomic_", entry.name}, execute, access(4, entry.narrow, has_second));
    table.add(space, first + 32, {prefix, "atomic_", entry.name, "_x2"}, execute,
              access(8, entry.wide, has_second));
    ++first;
  }
}

void add_vector_memory(Table& table) {
  add_moves_and_atomics(table, Space::kFlat, "flat_", widest<flat>());
  add_moves_and_atomics(table, Space::kGlobal, "global_", widest<global>());
  add_moves_and_atomics(table, Space::kMubuf, "buffer_", buffer);
  add_moves(table, Space::kScratch, "scratch_", scratch);
  table.add(Space::kMubuf, 40, "buffer_wbl2", fence);
  if (table.is_from(Target::kGfx942)) return table.add(Space::kMubuf, 41, "buffer_inv", fence);
  table.add(Space::kMubuf, 41, "buffer_invl2", fence);
  table.add(Space::kMubuf, 62, "buffer_wbinvl1", fence);
  table.add(Space::kMubuf, 63, "buffer_wbinvl1_vol", fence);
}

}  // namespace vgpu::shader
