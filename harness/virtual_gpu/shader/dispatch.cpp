#include "shader/dispatch.h"

#include <algorithm>
#include <cfenv>
#include <cinttypes>
#include <cstdio>
#include <ctime>
#include <unordered_map>
#include <vector>

#include "shader/decode.h"
#include "shader/launch.h"

namespace vgpu::shader {
namespace {

// A wave gives way after this many jumps, so that one which spins cannot starve its workgroup.
constexpr u32 kJumpsPerTurn = 4096;

// A kernel that polls with s_sleep must not keep a core busy.
constexpr u32 kSleepsPerPause = 32;
constexpr timespec kPause{0, 100'000};

// An instruction, linked to those that have followed it.
struct Step {
  Instruction instruction;
  Step* next = nullptr;
  Step* target = nullptr;
};

// The thread may have inherited another rounding mode, or flush-to-zero, from the application.
class DefaultFloatEnvironment {
 public:
  DefaultFloatEnvironment() {
    std::fegetenv(&saved_);
    std::fesetenv(FE_DFL_ENV);
  }
  ~DefaultFloatEnvironment() { std::fesetenv(&saved_); }
  DefaultFloatEnvironment(const DefaultFloatEnvironment&) = delete;
  DefaultFloatEnvironment& operator=(const DefaultFloatEnvironment&) = delete;

 private:
  std::fenv_t saved_{};
};

// Runs the workgroups one after another, and the waves of each in turns.
class Interpreter {
 public:
  Interpreter(const Dispatch& dispatch, Memory& memory, const std::atomic<bool>& stop)
      : dispatch_(dispatch), stop_(stop), memory_(memory), launch_(dispatch, memory_) {
    const std::size_t count = Launch::waves_in(dispatch.workgroup);
    waves_.resize(count);
    resume_at_.resize(count);
    vgprs_.resize(count * launch_.vgpr_count());
    lds_.resize(launch_.lds_size());
    scratch_.resize(count * launch_.scratch_per_wave());
    memory_.attach(
        {lds_.data(), launch_.lds_size(), scratch_.data(), launch_.scratch_per_wave(), u32(count)});
    for (std::size_t index = 0; index < count; ++index) {
      waves_[index].vgprs = &vgprs_[index * launch_.vgpr_count()];
      waves_[index].vgpr_count = launch_.vgpr_count();
      waves_[index].memory = &memory_;
    }
  }

  Outcome::Kind run_grid() {
    Triple id{};
    Triple size{};
    // Sets the size along one axis, unless the workgroup lies beyond the grid.
    const auto within_grid = [&](u32 axis) {
      const u64 start = u64{id[axis]} * dispatch_.workgroup[axis];
      if (start >= dispatch_.grid[axis]) return false;
      size[axis] = std::min(dispatch_.workgroup[axis], u32(dispatch_.grid[axis] - start));
      return true;
    };
    if (!within_grid(0) || !within_grid(1)) return Outcome::Kind::kFinished;
    for (id[2] = 0; within_grid(2); ++id[2]) {
      for (id[1] = 0; within_grid(1); ++id[1]) {
        for (id[0] = 0; within_grid(0); ++id[0]) {
          if (!run_workgroup(id, size)) return Outcome::Kind::kStopped;
        }
      }
    }
    return Outcome::Kind::kFinished;
  }

 private:
  // Returns false if it was stopped.
  bool run_workgroup(const Triple& id, const Triple& size) {
    const u32 count = Launch::waves_in(size);
    for (u32 index = 0; index < count; ++index) {
      launch_.start(waves_[index], index, id, size);
      if (entry_ == nullptr) entry_ = step_at(waves_[index].pc);
      resume_at_[index] = entry_;
    }
    for (u32 alive = count, waiting = 0; alive > 0;) {
      const bool barrier_opens = waiting == alive;
      if (barrier_opens) waiting = 0;
      for (u32 index = 0; index < count; ++index) {
        Wave& wave = waves_[index];
        if (wave.state == Wave::State::kEnded || (wave.state == Wave::State::kAtBarrier && !barrier_opens))
          continue;
        if (stop_.load(std::memory_order_relaxed)) return false;
        resume_at_[index] = take_turn(wave, resume_at_[index]);
        if (wave.state == Wave::State::kEnded) --alive;
        if (wave.state == Wave::State::kAtBarrier) ++waiting;
        if (wave.state == Wave::State::kSleeping && ++sleeps_ % kSleepsPerPause == 0)
          nanosleep(&kPause, nullptr);
      }
    }
    return true;
  }

  // Returns where the wave goes on.
  Step* take_turn(Wave& wave, Step* step) {
    for (u32 jumps = 0; jumps < kJumpsPerTurn; ++jumps) {
      wave.state = Wave::State::kRunning;
      step = run_straight(wave, step);
      if (wave.state == Wave::State::kEnded) return nullptr;
      if (wave.state != Wave::State::kJumping) return after(*step);
      if (step->target == nullptr || step->target->instruction.address != wave.pc)
        step->target = step_at(wave.pc);
      step = step->target;
    }
    return step;
  }

  // Returns the step that changed the wave's state.
  Step* run_straight(Wave& wave, Step* step) {
    try {
      for (;; step = after(*step)) {
        step->instruction.execute(wave, step->instruction);
        if (wave.state != Wave::State::kRunning) return step;
      }
    } catch (Outcome& outcome) {
      blame(step->instruction, outcome);
      throw;
    }
  }

  Step* after(Step& step) {
    if (step.next == nullptr) step.next = step_at(step.instruction.end());
    return step.next;
  }

  // Code is decoded as it is reached, and afresh for each dispatch: it may have been replaced since the last.
  Step* step_at(u64 address) {
    const auto known = steps_.find(address);
    if (known != steps_.end()) return &known->second;
    return &steps_.emplace(address, Step{decode(dispatch_.target, memory_, address)}).first->second;
  }

  static void blame(const Instruction& instruction, Outcome& outcome) {
    std::array<char, 32> place{};
    std::snprintf(place.data(), place.size(), " at 0x%" PRIx64, instruction.address);
    std::string detail = name_of(instruction);
    if (!outcome.detail.empty()) detail.append(" (").append(outcome.detail).append(")");
    outcome.detail = detail.append(place.data());
  }

  const Dispatch& dispatch_;
  const std::atomic<bool>& stop_;
  AddressSpace memory_;
  Launch launch_;
  std::unordered_map<u64, Step> steps_;
  Step* entry_ = nullptr;
  std::vector<Wave> waves_;
  std::vector<Step*> resume_at_;
  // As on the hardware, none of these is cleared between workgroups.
  std::vector<Lanes> vgprs_;
  std::vector<std::byte> lds_;
  std::vector<std::byte> scratch_;
  u32 sleeps_ = 0;
};

}  // namespace

Outcome run(const Dispatch& dispatch, Memory& memory, const std::atomic<bool>& stop) {
  const DefaultFloatEnvironment environment;
  try {
    return {Interpreter(dispatch, memory, stop).run_grid(), 0, false, ""};
  } catch (Outcome& outcome) {
    if (outcome.detail.empty()) outcome.detail = "fetching the kernel's descriptor or code";
    return std::move(outcome);
  }
}

}  // namespace vgpu::shader
