// Branches, calls, barriers, traps, interrupts and the hardware registers.
#include "shader/instruction.h"

namespace vgpu::shader {
namespace {

constexpr u32 kModeRegister = 1;
constexpr u32 kPlaceRegister = 4;  // HW_ID
constexpr u32 kEngineAndUnit = 0xff00;
constexpr u32 kMemoryBasesRegister = 15;
constexpr u32 kDieRegister = 20;  // XCC_ID
constexpr u32 kDebugTrap = 3;
constexpr u32 kInterruptMessage = 1;

// Every instruction completes before the next begins, so there is nothing to wait for or to order.
void nothing(Wave& /*wave*/, const Instruction& /*in*/) {}

void branch_if(bool taken, Wave& wave, const Instruction& in) {
  if (taken) wave.jump(in.end() + u64(4 * i64{i16(in.word)}));
}

u64 target(const Wave& wave, const Instruction& in) {
  return wave.scalar(in.sources[0].code, Type::kU64, in.literal);
}

// The bits of a hardware register that s_getreg or s_setreg names.
u32 register_mask(const Instruction& in) {
  return u32(((u64{2} << in.field(15, 11)) - 1) << in.field(10, 6));
}

u32 hardware_register(const Wave& wave, const Instruction& in) {
  const u32 id = in.field(5, 0);
  if (id == kModeRegister) return wave.mode;
  if (id == kMemoryBasesRegister) return u32(kSharedAperture >> 32 | kPrivateAperture >> 48);
  // Neighbouring numbers are on neighbouring dies, and then on neighbouring engines.
  const Processor& gpu = *wave.processor;
  const u32 unit = gpu.unit_of(wave.workgroup);
  if (id == kDieRegister && in.target >= Target::kGfx942) return unit % gpu.dies;
  if (id != kPlaceRegister || (register_mask(in) & ~kEngineAndUnit) != 0)
    unimplemented("this hardware register");
  return unit / gpu.dies % gpu.engines_per_die << 13 | unit / gpu.dies / gpu.engines_per_die << 8;
}

void get_register(Wave& wave, const Instruction& in) {
  wave.sgprs[in.destination.index] = (hardware_register(wave, in) & register_mask(in)) >> in.field(10, 6);
}

void set_register(Wave& wave, const Instruction& in, u32 value) {
  if (in.field(5, 0) != kModeRegister) unimplemented("this hardware register");
  wave.mode = (wave.mode & ~register_mask(in)) | (value << in.field(10, 6) & register_mask(in));
  constexpr u32 kModelled =
      kRoundingAndDenormals | kClampNanToZero | kIeeeMode | kHalfOverflowClamps | kVgprIndexing;
  if ((wave.mode & ~kModelled) != 0) unimplemented("exceptions, debugging or VSKIP in MODE");
}

// M0 holds the offset for vector registers in its low byte, and the operands that it applies to in bits 12
// to 15.
void set_index(Wave& wave, const Instruction& in) {
  wave.sgprs[kM0] = (wave.sgprs[kM0] & ~0xffU) | u8(wave.scalar(in.sources[0].code, Type::kB32, in.literal));
}

void set_indexed_operands(Wave& wave, u32 operands) {
  wave.sgprs[kM0] = (wave.sgprs[kM0] & ~0xf000U) | operands << 12;
}

}  // namespace

void add_control(Table& table) {
  using In = const Instruction&;
  const auto sopp = [&](u32 opcode, const char* name, Handler run) {
    table.add(Space::kSopp, opcode, name, run);
  };
  sopp(0, "s_nop", nothing);
  sopp(1, "s_endpgm", [](Wave& wave, In) { wave.state = Wave::State::kEnded; });
  sopp(2, "s_branch", [](Wave& wave, In in) { branch_if(true, wave, in); });
  sopp(3, "s_wakeup", nothing);
  sopp(4, "s_cbranch_scc0", [](Wave& wave, In in) { branch_if(!wave.scc, wave, in); });
  sopp(5, "s_cbranch_scc1", [](Wave& wave, In in) { branch_if(wave.scc, wave, in); });
  sopp(6, "s_cbranch_vccz", [](Wave& wave, In in) { branch_if(wave.pair(kVcc) == 0, wave, in); });
  sopp(7, "s_cbranch_vccnz", [](Wave& wave, In in) { branch_if(wave.pair(kVcc) != 0, wave, in); });
  sopp(8, "s_cbranch_execz", [](Wave& wave, In in) { branch_if(wave.exec() == 0, wave, in); });
  sopp(9, "s_cbranch_execnz", [](Wave& wave, In in) { branch_if(wave.exec() != 0, wave, in); });
  sopp(10, "s_barrier", [](Wave& wave, In) { wave.state = Wave::State::kAtBarrier; });
  sopp(12, "s_waitcnt", nothing);
  sopp(14, "s_sleep", [](Wave& wave, In) { wave.state = Wave::State::kSleeping; });
  sopp(15, "s_setprio", nothing);
  sopp(16, "s_sendmsg", [](Wave& wave, In in) {
    // The other messages are for graphics and for the trap handler, which never runs here.
    if (in.field(15, 0) != kInterruptMessage) unimplemented("a message other than an interrupt");
    wave.state = Wave::State::kInterrupting;
  });
  sopp(18, "s_trap", [](Wave&, In in) {
    if (in.field(7, 0) != kDebugTrap) trap(in.field(7, 0));  // with no debugger, a debug trap returns at once
  });
  sopp(28, "s_set_gpr_idx_off", [](Wave& wave, In) { wave.mode &= ~kVgprIndexing; });
  sopp(29, "s_set_gpr_idx_mode", [](Wave& wave, In in) { set_indexed_operands(wave, in.field(3, 0)); });
  table.add(Space::kSop1, 50, "s_set_gpr_idx_idx", set_index);
  table.add(Space::kSopc, 17, "s_set_gpr_idx_on", [](Wave& wave, In in) {
    set_index(wave, in);
    set_indexed_operands(wave, in.field(11, 8));
    wave.mode |= kVgprIndexing;
  });

  table.add(Space::kSop1, 28, "s_getpc_b64",
            [](Wave& wave, In in) { wave.set_pair(in.destination.index, in.end()); });
  table.add(Space::kSop1, 29, "s_setpc_b64", [](Wave& wave, In in) { wave.jump(target(wave, in)); });
  table.add(Space::kSop1, 30, "s_swappc_b64", [](Wave& wave, In in) {
    wave.jump(target(wave, in));
    wave.set_pair(in.destination.index, in.end());
  });
  table.add(Space::kSopk, 21, "s_call_b64", [](Wave& wave, In in) {
    branch_if(true, wave, in);
    wave.set_pair(in.destination.index, in.end());
  });

  table.add(Space::kSopk, 17, "s_getreg_b32", get_register);
  table.add(Space::kSopk, 18, "s_setreg_b32",
            [](Wave& wave, In in) { set_register(wave, in, wave.sgprs[in.destination.index]); });
  table.add(Space::kSopk, 20, "s_setreg_imm32_b32",
            [](Wave& wave, In in) { set_register(wave, in, in.literal); });
}

}  // namespace vgpu::shader
