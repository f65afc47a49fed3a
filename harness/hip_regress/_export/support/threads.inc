constexpr size_t kUntilStopped = SIZE_MAX;

struct Rounds {
  size_t count;
  std::atomic<bool> stopped{false};
  bool include(size_t round) const { return round < count && (round == 0 || !stopped); }
};

// Threads meet here, and each then sleeps a random few microseconds, so that their next calls overlap in ever
// new ways. On one core, a thread that wakes interrupts another in the middle of its call.
class LineUp {
 public:
  explicit LineUp(size_t threads) : threads_(threads) {}
  void wait() {
    std::unique_lock<std::mutex> lock(mutex_);
    const size_t meeting = meetings_;
    ++waiting_;
    release_if_complete();
    all_here_.wait(lock, [&] { return meetings_ > meeting; });
    const std::chrono::nanoseconds delay(random_() % (25000 << meeting % 6));
    const auto start = std::max(start_, std::chrono::steady_clock::now()) + delay;
    lock.unlock();
    prctl(PR_SET_TIMERSLACK, 1);
    set_time_slice(100000);  // since Linux 6.12, the shorter slice interrupts the longer
    std::this_thread::sleep_until(start);
    set_time_slice(0);
  }
  void leave() {
    const std::lock_guard<std::mutex> lock(mutex_);
    --threads_;
    release_if_complete();
  }
 private:
  void release_if_complete() {
    if (waiting_ < threads_) return;
    start_ = std::chrono::steady_clock::now() + std::chrono::microseconds(40 * threads_);
    waiting_ = 0;
    ++meetings_;
    all_here_.notify_all();
  }
  static void set_time_slice(uint64_t nanoseconds) {
    struct {
      uint32_t size, policy;
      uint64_t flags;
      int32_t nice, priority;
      uint64_t slice, deadline, period;
    } wish{sizeof wish, SCHED_OTHER, 0, getpriority(PRIO_PROCESS, 0), 0, nanoseconds, 0, 0};
    if (sched_getscheduler(0) == SCHED_OTHER) syscall(SYS_sched_setattr, 0, &wish, 0);
  }
  size_t threads_, waiting_ = 0, meetings_ = 0;
  std::chrono::steady_clock::time_point start_;
  std::minstd_rand random_{std::random_device()()};
  std::mutex mutex_;
  std::condition_variable all_here_;
};

thread_local LineUp* own_line_up = nullptr;

void line_up() {
  require(own_line_up != nullptr, "line_up() is for the threads of a race");
  own_line_up->wait();
}

// Runs each body on `copies` threads, which all set off together.
class Race {
 public:
  using Body = std::function<void(const Rounds&)>;
  Race(const std::vector<Body>& bodies, size_t copies, size_t rounds)
      : rounds_{rounds}, line_up_(bodies.size() * copies) {
    pthread_barrier_init(&start_, nullptr, bodies.size() * copies + 1);
    for (size_t index = 0; index < bodies.size() * copies; ++index) {
      threads_.emplace_back([this, index, body = bodies[index % bodies.size()]] {
        this_thread = static_cast<int>(index) + 1;
        // Threads that only keep the runtime busy must not hide a hang of the main one.
        counts_as_progress = rounds_.count != kUntilStopped;
        own_line_up = &line_up_;
        pthread_barrier_wait(&start_);
        body(rounds_);
        line_up_.leave();
      });
    }
    pthread_barrier_wait(&start_);
  }
  void join() {
    for (std::thread& thread : threads_) thread.join();
  }
  void stop() {
    rounds_.stopped = true;
    join();
  }
 private:
  Rounds rounds_;
  LineUp line_up_;
  pthread_barrier_t start_;
  std::vector<std::thread> threads_;
};

// A host function that blocks here keeps its stream busy.
void wait_at_gate(void* gate) { TEMP_FAILURE_RETRY(sem_wait(static_cast<sem_t*>(gate))); }

void open_gate(void* gate) { sem_post(static_cast<sem_t*>(gate)); }

// Shared, so that any process can open any gate.
struct Gates {
  std::atomic<size_t> count;
  sem_t all[1 << 16];
};

Gates* gates = new_shared<Gates>();

void* closed_gate() {
  const size_t number = gates->count++;
  require(number < std::size(gates->all), "the case holds streams too often");
  sem_t* gate = &gates->all[number];
  sem_init(gate, /*pshared=*/1, 0);
  on_exit([](int, void* still_closed) { open_gate(still_closed); }, gate);  // the runtime's exit waits for it
  return gate;
}

// Opens a gate once no call has returned for a second. A call that waits for the gate outlasts that.
class GateOpener {
 public:
  explicit GateOpener(void* gate) : thread_([this, gate] { open_when_stalled(gate); }) {}
  void expect_waited(const char* call) {
    if (!opened_) fail("wrong", call, text_of("%s returned while the held work had not finished", call));
    thread_.join();
  }
 private:
  void open_when_stalled(void* gate) {
    const double patience = std::min(1.0, seconds_from("HANG_SECONDS", 30) / 2);
    uint64_t progress = shared->progress;
    for (double stalled = 0; stalled < patience; usleep(5000)) {
      const uint64_t now = shared->progress;
      stalled = now == std::exchange(progress, now) ? stalled + 0.005 : 0;
    }
    opened_ = true;
    open_gate(gate);
  }
  std::atomic<bool> opened_{false};
  std::thread thread_;
};
