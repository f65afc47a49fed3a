#include "shader/workgroup.h"

#include <cinttypes>
#include <cstdio>

namespace vgpu::shader {
namespace {

// A wave gives way after this many jumps, and a workgroup after this many barriers, so that one which spins
// starves no other.
constexpr u32 kJumpsPerTurn = 4096;
constexpr u32 kBarriersPerShare = 256;

void blame(const Instruction& instruction, Outcome& outcome) {
  std::array<char, 32> place{};
  std::snprintf(place.data(), place.size(), " at 0x%" PRIx64, instruction.address);
  std::string detail = name_of(instruction);
  if (!outcome.detail.empty()) detail.append(" (").append(outcome.detail).append(")");
  outcome.detail = detail.append(place.data());
}

// Returns the step that changed the wave's state.
Step* run_straight(Code& code, Wave& wave, Step* step) {
  try {
    for (;; step = code.after(*step)) {
      step->instruction.execute(wave, step->instruction);
      if (wave.state != Wave::State::kRunning) return step;
    }
  } catch (Outcome& outcome) {
    blame(step->instruction, outcome);
    throw;
  }
}

// Returns where the wave goes on.
Step* take_turn(Code& code, Wave& wave, Step* step) {
  for (u32 jumps = 0; jumps < kJumpsPerTurn; ++jumps) {
    wave.state = Wave::State::kRunning;
    step = run_straight(code, wave, step);
    if (wave.state == Wave::State::kEnded) return nullptr;
    if (wave.state != Wave::State::kJumping) return code.after(*step);
    step = code.jump(*step, wave.pc);
  }
  return step;
}

}  // namespace

Workgroup::Workgroup(Shared& shared)
    : shared_(shared),
      memory_(shared.host.memory),
      waves_(shared.launch.waves()),
      resume_at_(waves_.size()),
      vgprs_(waves_.size() * shared.launch.vgpr_count()),
      lds_(shared.launch.lds_size()),
      scratch_(std::calloc(waves_.size(), shared.launch.scratch_per_wave()), std::free) {
  const Launch& launch = shared.launch;
  if (!scratch_ && launch.scratch_per_wave() != 0) throw std::bad_alloc();
  memory_.attach({lds_.data(), launch.lds_size(), static_cast<std::byte*>(scratch_.get()),
                  launch.scratch_per_wave(), launch.waves()});
  for (std::size_t index = 0; index < waves_.size(); ++index) {
    waves_[index].vgprs = &vgprs_[index * launch.vgpr_count()];
    waves_[index].vgpr_count = launch.vgpr_count();
    waves_[index].processor = &launch.processor();
    waves_[index].memory = &memory_;
  }
}

void Workgroup::start(const Triple& id, const Triple& size) {
  alive_ = count_ = Launch::waves_in(size);
  for (u32 index = 0; index < count_; ++index) {
    shared_.launch.start(waves_[index], index, id, size);
    resume_at_[index] = shared_.entry;
    waves_[index].workgroup = shared_.started;
  }
  ++shared_.started;
}

bool Workgroup::run() {
  for (u32 barriers = 0; barriers < kBarriersPerShare; ++barriers) {
    const bool barrier_opens = at_barrier_ == alive_;
    if (barrier_opens) at_barrier_ = 0;
    for (u32 index = 0; index < count_; ++index) {
      Wave& wave = waves_[index];
      if (wave.state == Wave::State::kEnded || (wave.state == Wave::State::kAtBarrier && !barrier_opens))
        continue;
      if (shared_.host.stop.load(std::memory_order_relaxed)) stopped();
      resume_at_[index] = take_turn(shared_.code, wave, resume_at_[index]);
      if (wave.state == Wave::State::kEnded) --alive_;
      if (wave.state == Wave::State::kAtBarrier) ++at_barrier_;
      if (wave.state == Wave::State::kSleeping) ++shared_.sleeps;
      if (wave.state == Wave::State::kInterrupting) shared_.host.interrupt(bits(wave.sgprs[kM0], 23, 0));
    }
    if (alive_ == 0 || at_barrier_ != alive_) break;
  }
  return alive_ == 0;
}

}  // namespace vgpu::shader
