// DS: the workgroup's shared memory, and the lane exchanges that use its crossbar.
#include "shader/instruction.h"
#include "shader/instructions/atomics.h"
#include "shader/lane_kernel.h"
#include "shader/transfer.h"

namespace vgpu::shader {
namespace {

constexpr u32 kReturning = 32;  // from an atomic's opcode to that of its _rtn form
constexpr u32 kWide = 64;       // and to that of its 64-bit form

struct Registers {
  u32 data;
  u32 second;
  u32 result;
};

Registers registers_of(const Wave& wave, const Instruction& in) {
  if (in.flag(16)) unimplemented("GDS");
  const u32 bank = in.flag(25) ? wave.first_agpr : 0;
  return {bank + in.field(47, 40), bank + in.field(55, 48), bank + in.field(63, 56)};
}

void prepare(Transfer& transfer, const Wave& wave, const Instruction& in, u32 offset) {
  const Registers registers = registers_of(wave, in);
  const Lanes& address = wave.vgpr(in.field(39, 32));
  const u32 size = wave.memory->lds_size();
  const u32 limit = size == 0 ? 0 : size - in.operation->access.bytes + 1;
  Lanes in_range;
  VGPU_INDEPENDENT_LANES
  for (u32 lane = 0; lane < kLanes; ++lane) {
    transfer.low[lane] = address[lane] + offset;
    in_range[lane] = transfer.low[lane] < limit ? ~0U : 0;
  }
  broadcast(transfer.high, u32(kSharedAperture >> 32));
  transfer.lanes = collect(in_range) & wave.exec();
  transfer.data = registers.data;
  transfer.second = registers.second;
  transfer.result = registers.result;
  transfer.returns = (in.opcode & kReturning) != 0;
}

void single(Wave& wave, const Instruction& in) {
  Transfer transfer;
  prepare(transfer, wave, in, in.field(15, 0));
  perform(wave, in.operation->access, transfer);
}

// Two elements, whose offsets count in units of kStride elements.
template <u32 kStride>
void twice(Wave& wave, const Instruction& in) {
  const Access& access = in.operation->access;
  Transfer first;
  Transfer second;
  prepare(first, wave, in, in.field(7, 0) * access.bytes * kStride);
  prepare(second, wave, in, in.field(15, 8) * access.bytes * kStride);
  second.data = second.second;
  second.result += access.registers();
  perform(wave, access, first);
  perform(wave, access, second);
}

// Each 16 lanes read the rows of a matrix that has 16 columns, and then each lane gets one column.
template <class T>
void transposed(Wave& wave, const Instruction& in) {
  if (wave.exec() != kAllLanes) unimplemented("inactive lanes");
  single(wave, in);
  constexpr u32 kRows = sizeof(u64) / sizeof(T);
  Lanes* registers = wave.vectors(registers_of(wave, in).result, 2);
  std::array<std::array<T, kRows>, kLanes> read;
  for (u32 lane = 0; lane < kLanes; ++lane) read[lane] = get<std::array<T, kRows>>(registers, lane);
  for (u32 lane = 0; lane < kLanes; ++lane) {
    std::array<T, kRows> column;
    for (u32 row = 0; row < kRows; ++row) {
      const u32 place = 16 * row + lane % 16;
      column[row] = read[lane / 16 * 16 + place / kRows][place % kRows];
    }
    put(registers, lane, column);
  }
}

// Each active lane reads the lane that `from` names. An inactive lane gives zero.
template <class From>
void gather(Wave& wave, u32 data, u32 result, From from) {
  Lanes gathered;
  for (u32 lane = 0; lane < kLanes; ++lane) {
    const u32 other = from(lane) % kLanes;
    gathered[lane] = bit(wave.exec(), other) ? wave.vgpr(data)[other] : 0;
  }
  blend(wave.vgpr(result), gathered, wave.exec());
}

void swizzle(Wave& wave, const Instruction& in) {
  if (in.field(15, 14) == 3) unimplemented("the rotate and FFT patterns");
  gather(wave, in.field(39, 32), registers_of(wave, in).result, [&in](u32 lane) {
    if (in.flag(15)) return (lane & ~3U) + ((in.field(7, 0) >> (2 * (lane % 4))) & 3);
    return (lane & 32) + (((lane & in.field(4, 0)) | in.field(9, 5)) ^ in.field(14, 10));
  });
}

void backward_permute(Wave& wave, const Instruction& in) {
  const Registers registers = registers_of(wave, in);
  const Lanes& address = wave.vgpr(in.field(39, 32));
  gather(wave, registers.data, registers.result,
         [&](u32 lane) { return (address[lane] + in.field(15, 0)) / 4; });
}

void forward_permute(Wave& wave, const Instruction& in) {
  const Registers registers = registers_of(wave, in);
  const Lanes& address = wave.vgpr(in.field(39, 32));
  Lanes scattered{};
  for_each_lane(wave.exec(), [&](u32 lane) {
    scattered[(address[lane] + in.field(15, 0)) / 4 % kLanes] = wave.vgpr(registers.data)[lane];
  });
  blend(wave.vgpr(registers.result), scattered, wave.exec());
}

template <class Signed, class Float>
void add_sized(Table& table, u32 first, const char* size) {
  using namespace atomics;
  constexpr u8 kBytes = sizeof(Signed);
  const auto atomic = [&](u32 opcode, const char* name, const char* type, Access::Update update,
                          bool has_second = false) {
    table.add(Space::kDs, opcode, {name, "_", type, size}, single, access(kBytes, update, has_second));
    table.add(Space::kDs, opcode + kReturning, {name, "_rtn_", type, size}, single,
              access(kBytes, update, has_second));
  };
  atomic(first + 0, "ds_add", "u", add);
  atomic(first + 1, "ds_sub", "u", subtract);
  atomic(first + 2, "ds_rsub", "u", [](u64 old, u64 data, u64) { return data - old; });
  atomic(first + 3, "ds_inc", "u", increment);
  atomic(first + 4, "ds_dec", "u", decrement);
  atomic(first + 5, "ds_min", "i", minimum<Signed>);
  atomic(first + 6, "ds_max", "i", maximum<Signed>);
  atomic(first + 7, "ds_min", "u", minimum<u64>);
  atomic(first + 8, "ds_max", "u", maximum<u64>);
  atomic(first + 9, "ds_and", "b", bit_and);
  atomic(first + 10, "ds_or", "b", bit_or);
  atomic(first + 11, "ds_xor", "b", bit_xor);
  atomic(first + 12, "ds_mskor", "b", [](u64 old, u64 mask, u64 data) { return (old & ~mask) | data; }, true);
  atomic(
      first + 16, "ds_cmpst", "b",
      [](u64 old, u64 expected, u64 data) { return old == expected ? data : old; }, true);
  atomic(first + 18, "ds_min", "f", minimum<Float>);
  atomic(first + 19, "ds_max", "f", maximum<Float>);
  atomic(first == 0 ? 21 : 92, "ds_add", "f", add_float<Float>);
  table.add(Space::kDs, first + 45, {"ds_wrxchg_rtn_b", size}, single, access(kBytes, exchange));

  const Access store{Access::Kind::kStore, kBytes};
  table.add(Space::kDs, first + 13, {"ds_write_b", size}, single, store);
  table.add(Space::kDs, first + 14, {"ds_write2_b", size}, twice<1>, store);
  table.add(Space::kDs, first + 15, {"ds_write2st64_b", size}, twice<64>, store);
  const Access load{Access::Kind::kLoad, kBytes};
  table.add(Space::kDs, first + 54, {"ds_read_b", size}, single, load);
  table.add(Space::kDs, first + 55, {"ds_read2_b", size}, twice<1>, load);
  table.add(Space::kDs, first + 56, {"ds_read2st64_b", size}, twice<64>, load);
}

void add_packed_sum(Table& table, u32 opcode, const char* type, Access::Update update) {
  table.add(Space::kDs, opcode, {"ds_pk_add_", type}, single, atomics::access(4, update));
  table.add(Space::kDs, opcode + 128 + kReturning, {"ds_pk_add_rtn_", type}, single,
            atomics::access(4, update));
}

}  // namespace

void add_lds(Table& table) {
  add_sized<i32, float>(table, 0, "32");
  add_sized<i64, double>(table, kWide, "64");
  if (table.is_from(Target::kGfx942)) {
    add_packed_sum(table, 23, "f16", atomics::add_pairs<atomics::add_f16>);
    add_packed_sum(table, 24, "bf16", atomics::add_pairs<atomics::add_bf16>);
  }

  using Part = Access::Part;
  const auto read = [&](u32 opcode, const char* name, u8 bytes, bool is_signed = false,
                        Part part = Part::kWhole) {
    table.add(Space::kDs, opcode, {"ds_read_", name}, single, {Access::Kind::kLoad, bytes, is_signed, part});
  };
  const auto write = [&](u32 opcode, const char* name, u8 bytes, Part part = Part::kWhole) {
    table.add(Space::kDs, opcode, {"ds_write_", name}, single, {Access::Kind::kStore, bytes, false, part});
  };
  write(30, "b8", 1);
  write(31, "b16", 2);
  write(84, "b8_d16_hi", 1, Part::kHighHalf);
  write(85, "b16_d16_hi", 2, Part::kHighHalf);
  write(222, "b96", 12);
  write(223, "b128", 16);
  read(57, "i8", 1, true);
  read(58, "u8", 1);
  read(59, "i16", 2, true);
  read(60, "u16", 2);
  read(86, "u8_d16", 1, false, Part::kLowHalf);
  read(87, "u8_d16_hi", 1, false, Part::kHighHalf);
  read(88, "i8_d16", 1, true, Part::kLowHalf);
  read(89, "i8_d16_hi", 1, true, Part::kHighHalf);
  read(90, "u16_d16", 2, false, Part::kLowHalf);
  read(91, "u16_d16_hi", 2, false, Part::kHighHalf);
  read(254, "b96", 12);
  read(255, "b128", 16);
  if (table.is_from(Target::kGfx950)) {
    table.add(Space::kDs, 226, "ds_read_b64_tr_b8", transposed<u8>, {Access::Kind::kLoad, 8});
    table.add(Space::kDs, 227, "ds_read_b64_tr_b16", transposed<u16>, {Access::Kind::kLoad, 8});
  }

  table.add(Space::kDs, 20, "ds_nop", [](Wave&, const Instruction&) {});
  table.add(Space::kDs, 61, "ds_swizzle_b32", swizzle);
  table.add(Space::kDs, 62, "ds_permute_b32", forward_permute);
  table.add(Space::kDs, 63, "ds_bpermute_b32", backward_permute);
}

}  // namespace vgpu::shader
