// Holds up a stream.
void wait_until_true(void* gate) { while (!*(std::atomic<bool>*)gate) usleep(1000); }

auto* const all_gates = (std::atomic<bool>*)shared_memory(${processes | length} << 24);

// It opens at exit at the latest, since the runtime waits for it there.
std::atomic<bool>* shut_gate() {
% if shares_gates
  static std::atomic<int> count;
  auto* gate = &all_gates[(this_process << 24) + count++];
% else
  auto* gate = new std::atomic<bool>{};
% endif
  on_exit([](int, void* shut) { *(std::atomic<bool>*)shut = true; }, gate);
  return gate;
}

std::atomic<int> meetings[${threads}];  // How often each thread has lined up.

thread_local int this_thread;

pthread_barrier_t barrier;

// The threads meet, and set off microseconds apart.
void line_up() {
% if starts_threads
  const int meeting = ++meetings[this_thread];
  for (auto& other : meetings)
    while (other && other < meeting) usleep(20);
% else
  pthread_barrier_wait(&barrier);
% endif
  prctl(PR_SET_TIMERSLACK, 1);
  usleep(rand() % (25 << rand() % 6));
}

// The threads set off together.
template <class Body> void race(Body body, size_t count) {
  pthread_barrier_init(&barrier, nullptr, count);
  std::vector<std::thread> threads;
  while (threads.size() < count) threads.emplace_back([&] { pthread_barrier_wait(&barrier), body(); });
  for (auto& thread : threads) thread.join();
}

// Each body runs on `copies` threads.
std::vector<std::thread> start_threads(std::vector<std::function<void()>> bodies, size_t copies) {
  pthread_barrier_init(&barrier, nullptr, bodies.size() * copies + 1);
  std::vector<std::thread> threads;
  for (size_t at = 0; at < bodies.size() * copies; ++at)
% if lines_up
    threads.emplace_back([at, body = bodies[at / copies]] {
      meetings[this_thread = at] = 1;
      pthread_barrier_wait(&barrier);
      body();
      meetings[at] = 0;
    });
% else
    threads.emplace_back([body = bodies[at / copies]] { pthread_barrier_wait(&barrier), body(); });
% endif
  pthread_barrier_wait(&barrier);
  return threads;
}
