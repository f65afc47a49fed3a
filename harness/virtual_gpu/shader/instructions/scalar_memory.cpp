// SMEM: scalar loads, stores and atomics, and the clocks.
#include "base/config.h"
#include "shader/instruction.h"
#include "shader/instructions/atomics.h"
#include "shader/transfer.h"

namespace vgpu::shader {
namespace {

u64 address_of(const Wave& wave, const Instruction& in) {
  const bool has_immediate = in.flag(17);
  u64 address = wave.pair(2 * in.field(5, 0));
  if (has_immediate) address += u64(sign_extend(in.field(52, 32), 21));
  if (in.flag(14)) {
    address += wave.sgprs[in.field(63, 57)];
  } else if (!has_immediate) {
    address += wave.sgprs[in.field(38, 32)];
  }
  return address & ~u64{3};
}

u32* data_of(Wave& wave, const Instruction& in, u32 count) { return wave.scalars(in.field(12, 6), count); }

template <u32 kBytes>
[[gnu::flatten]] void load(Wave& wave, const Instruction& in) {
  wave.memory->read(address_of(wave, in), data_of(wave, in, kBytes / 4), kBytes);
}

void store(Wave& wave, const Instruction& in) {
  const Access& access = in.operation->access;
  wave.memory->write(address_of(wave, in), data_of(wave, in, access.registers()), access.bytes);
}

void atomic(Wave& wave, const Instruction& in) {
  const Access& access = in.operation->access;
  u32* registers = data_of(wave, in, access.registers() * (access.has_second ? 2 : 1));
  u64 data = 0;
  u64 second = 0;
  std::memcpy(&data, registers, access.bytes);
  if (access.has_second) std::memcpy(&second, registers + access.registers(), access.bytes);
  const u64 old = update_atomically(*wave.memory, access, address_of(wave, in), data, second);
  if (in.flag(16)) std::memcpy(registers, &old, access.bytes);
}

// A wave that reads a clock is most often waiting, so it gives way.
template <bool kCountsCycles>
void read_clock(Wave& wave, const Instruction& in) {
  constexpr u32 kTicksPerMicrosecond = kGpuClockKhz / 1000;
  const u64 ticks = gpu_clock();
  wave.set_pair(in.field(12, 6),
                kCountsCycles ? ticks * wave.processor->clock_mhz / kTicksPerMicrosecond : ticks);
  wave.state = Wave::State::kYielding;
}

}  // namespace

void add_scalar_memory(Table& table) {
  constexpr std::array kCounts{"", "x2", "x4", "x8", "x16"};
  constexpr std::array<Handler, 5> kLoads{load<4>, load<8>, load<16>, load<32>, load<64>};
  for (u32 index = 0; index < kCounts.size(); ++index) {
    const u8 bytes = u8(4 << index);
    table.add(Space::kSmem, index, {"s_load_dword", kCounts[index]}, kLoads[index],
              {Access::Kind::kLoad, bytes});
    if (index < 3)
      table.add(Space::kSmem, 16 + index, {"s_store_dword", kCounts[index]}, store,
                {Access::Kind::kStore, bytes});
  }
  u32 opcode = 32;
  for (const char* name : {"s_dcache_inv", "s_dcache_wb", "s_dcache_inv_vol", "s_dcache_wb_vol"}) {
    table.add(Space::kSmem, opcode++, name, [](Wave&, const Instruction&) {});  // there is no cache
  }
  table.add(Space::kSmem, 36, "s_memtime", read_clock<true>);
  table.add(Space::kSmem, 37, "s_memrealtime", read_clock<false>);
  atomics::add_integer_atomics(table, Space::kSmem, 128, "s_", atomic);
}

}  // namespace vgpu::shader
