constexpr size_t kUntilStopped = SIZE_MAX;

struct Rounds {
  size_t count;
  std::atomic<bool> stopped{false};
  bool include(size_t round) const { return round < count && (round == 0 || !stopped); }
};

// Runs each body on `copies` threads, which all set off together.
class Race {
 public:
  using Body = std::function<void(const Rounds&)>;
  Race(const std::vector<Body>& bodies, size_t copies, size_t rounds) : rounds_{rounds} {
    pthread_barrier_init(&start_, nullptr, bodies.size() * copies + 1);
    for (size_t index = 0; index < bodies.size() * copies; ++index) {
      threads_.emplace_back([this, index, body = bodies[index % bodies.size()]] {
        this_thread = static_cast<int>(index) + 1;
        // Threads that only keep the runtime busy must not hide a hang of the main one.
        counts_as_progress = rounds_.count != kUntilStopped;
        pthread_barrier_wait(&start_);
        body(rounds_);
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
  pthread_barrier_t start_;
  std::vector<std::thread> threads_;
};

// A host function that blocks here keeps its stream busy.
void wait_at_gate(void* gate) { TEMP_FAILURE_RETRY(sem_wait(static_cast<sem_t*>(gate))); }

void open_gate(void* gate) { sem_post(static_cast<sem_t*>(gate)); }

void* closed_gate() {
  sem_t* gate = new sem_t;
  sem_init(gate, 0, 0);
  on_exit([](int, void* still_closed) { open_gate(still_closed); }, gate);  // the runtime's exit waits for it
  return gate;
}
