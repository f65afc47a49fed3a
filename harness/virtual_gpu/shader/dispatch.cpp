#include "shader/dispatch.h"

#include <algorithm>
#include <cfenv>
#include <ctime>

#include "shader/workgroup.h"

namespace vgpu::shader {
namespace {

// After this many rounds in which no workgroup ends, those that run may be waiting for those that do not.
constexpr u32 kPatience = 16;

// A kernel that polls with s_sleep must not keep a core busy.
constexpr u32 kSleepsPerPause = 32;
constexpr timespec kPause{0, 100'000};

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

// Hands out the workgroups in order.
class Grid {
 public:
  explicit Grid(const Dispatch& dispatch)
      : dispatch_(dispatch), has_next_(std::count(dispatch.grid.begin(), dispatch.grid.end(), 0U) == 0) {}

  [[nodiscard]] bool has_next() const { return has_next_; }

  void start_next(Workgroup& workgroup) {
    Triple size{};
    for (u32 axis = 0; axis < 3; ++axis) size[axis] = std::min(dispatch_.workgroup[axis], remaining(axis));
    workgroup.start(id_, size);
    for (u32 axis = 0; axis < 3; ++axis) {
      id_[axis] = remaining(axis) > size[axis] ? id_[axis] + 1 : 0;
      if (id_[axis] != 0) return;
    }
    has_next_ = false;
  }

 private:
  [[nodiscard]] u32 remaining(u32 axis) const {
    return dispatch_.grid[axis] - id_[axis] * dispatch_.workgroup[axis];
  }

  const Dispatch& dispatch_;
  Triple id_{};
  bool has_next_;
};

// One workgroup at a time is quickest, and takes least memory. While none ends, their number doubles each
// round, up to what the GPU holds.
void run_grid(Grid grid, Shared& shared) {
  std::vector<std::unique_ptr<Workgroup>> running;
  std::size_t wanted = 1;
  for (u64 fruitless_rounds = 0; grid.has_next() || !running.empty();) {
    while (running.size() < wanted && grid.has_next())
      grid.start_next(*running.emplace_back(std::make_unique<Workgroup>(shared)));
    for (std::unique_ptr<Workgroup>& workgroup : running) {
      while (workgroup && workgroup->run()) {
        fruitless_rounds = 0;
        grid.has_next() ? grid.start_next(*workgroup) : workgroup.reset();
      }
    }
    std::erase(running, nullptr);
    if (++fruitless_rounds > kPatience) wanted = std::min(2 * wanted, shared.launch.most_workgroups());
    if (shared.sleeps >= kSleepsPerPause) {
      shared.sleeps = 0;
      nanosleep(&kPause, nullptr);
    }
  }
}

}  // namespace

Outcome run(const Dispatch& dispatch, const Host& host) {
  const DefaultFloatEnvironment environment;
  try {
    AddressSpace memory(host.memory);
    const Launch launch(dispatch, memory);
    Code code(dispatch.processor.target, memory);
    Shared shared{launch, code, code.at(launch.entry()), host};
    run_grid(Grid(dispatch), shared);
    return {};
  } catch (Outcome& outcome) {
    if (outcome.detail.empty()) outcome.detail = "fetching the kernel's descriptor or code";
    return std::move(outcome);
  }
}

}  // namespace vgpu::shader
