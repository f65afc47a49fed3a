// Drivers free memory late, from a work queue.
const double free_seconds = seconds_from("FREE_SECONDS", 15);

double now_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

template <class Condition>
bool comes_true(Condition holds, double seconds) {
  for (const double give_up = now_seconds() + seconds;; usleep(5000)) {
    ++shared->progress;
    const bool late = now_seconds() > give_up;
    if (holds()) return true;
    if (late) return false;
  }
}

struct VramState {
  char counter[128];  // the whole card's, from the driver: hipMemGetInfo may see only one process
  int64_t total, idle, before_exit;
  int64_t overheads[kProcessCount];  // what each living process took at warm-up
  double lag;                        // how late the driver was seen to free
  int departures;
  bool confirming;
  double share;  // of the size, by which the last check was off
};

VramState* vram = new_shared<VramState>();

int64_t vram_used() {
  long long bytes = -1;
  if (FILE* file = fopen(vram->counter, "r")) {
    if (fscanf(file, "%lld", &bytes) != 1) bytes = -1;
    fclose(file);
  }
  require(bytes >= 0, text_of("cannot read %s", vram->counter));
  return bytes;
}

double vram_patience() { return std::max(free_seconds, 3 * vram->lag); }

// The reading, once it has stood within `band` for a while.
int64_t vram_settled(int64_t band = 16 * MiB) {
  const double window = std::max(0.1, 1.25 * vram->lag);
  int64_t level = vram_used(), used = level;
  double since = now_seconds();
  const auto stands = [&] {
    used = vram_used();
    if (std::abs(used - level) > band) level = used, since = now_seconds();
    return now_seconds() - since >= window;
  };
  require(comes_true(stands, vram_patience() + 2 * window), "VRAM use keeps moving; is the GPU in use?");
  return used;
}

// Finds the counter, and proves that it follows an allocation.
void calibrate_vram() {
  char bus[32] = "";
  size_t available = 0, total = 0;
  CHECK(hipDeviceGetPCIBusId(bus, sizeof bus, 0));
  CHECK(hipMemGetInfo(&available, &total));
  for (char& letter : bus) letter = static_cast<char>(tolower(letter));
  if (char* function = strrchr(bus, '.')) strcpy(function, ".0");  // partitions share the card's counter
  snprintf(vram->counter, sizeof vram->counter, "/sys/bus/pci/devices/%s/mem_info_vram_used", bus);
  vram->total = total;
  const int64_t size = std::min(256 * MiB, total / 8), before = vram_settled();
  void* buffer = nullptr;
  CHECK(hipMalloc(&buffer, size));
  require(comes_true([&] { return vram_used() > before + size * 3 / 4; }, free_seconds),
          text_of("%s does not rise with hipMalloc, so it cannot show a leak", vram->counter));
  CHECK(hipFree(buffer));
  const double freed_at = now_seconds();
  require(comes_true([&] { return vram_used() < before + size / 4; }, 4 * free_seconds),
          text_of("%s does not fall with hipFree, so it cannot show a leak", vram->counter));
  vram->lag = now_seconds() - freed_at;
}

// The size to allocate: cut to fit the card, and halved when a result is confirmed.
size_t size_that_fits(size_t nominal) {
  const size_t fitted = std::min<int64_t>(nominal, std::max<int64_t>(0, vram->total - vram->idle) / 2);
  require(fitted >= std::min(nominal, 64 * MiB), "too little VRAM is free");
  return fitted / (vram->confirming ? 2 : 1) / (4 * MiB) * (4 * MiB);
}

int64_t vram_overhead() {
  return std::accumulate(vram->overheads, vram->overheads + kProcessCount, int64_t{0});
}

struct VramReading {
  int64_t used;  // besides the processes' own overhead
  int departures;
};

VramReading read_vram(size_t size) {
  require(size >= 32 * MiB, "the size is too small to show in VRAM use");
  return {vram_settled(size / 16) - vram_overhead(), vram->departures};
}

void check_vram(VramReading before, int64_t size, int64_t change, bool must_stay) {
  const int64_t target = before.used + change + vram_overhead(), tolerance = size / 8;
  const int64_t floor = must_stay ? target - tolerance : target + tolerance;
  const bool fell = comes_true([&] { return vram_used() < floor; }, vram_patience());
  const int64_t excess = vram_settled(tolerance / 2) - target;
  require(!fell || target + excess < floor, "VRAM use fell and rose again; is the GPU in use?");
  const std::string amount = text_of("%.0f MiB of VRAM", std::abs(1.0 * excess / MiB));
  vram->share = std::abs(1.0 * excess / size);
  // A process takes with it more than it had at warm-up, if it made streams since.
  const bool departed = vram->departures > before.departures;
  if (must_stay && excess < (departed ? -size / 2 : -tolerance)) {
    fail("wrong", "VRAM held", amount + " was freed while it was still in use");
  }
  if (!must_stay && excess > tolerance) fail("leak", "vram", amount + " is still held");
  require(excess <= tolerance && (excess >= -tolerance || departed),
          amount + " moved that the case cannot explain");
}

void expect_vram_released(VramReading before, int64_t size) { check_vram(before, size, -size, false); }

void expect_vram_returned(VramReading before, int64_t size) { check_vram(before, size, 0, false); }

void expect_vram_kept(VramReading before, int64_t size) { check_vram(before, size, 0, true); }

Verdict run_and_audit(const Roles& roles) {
  std::fill_n(vram->overheads, kProcessCount, 0);
  vram->share = 0;
  const Verdict verdict = run(roles);
  const auto is_idle = [] { return std::abs(vram_used() - vram->idle) <= int64_t{16 * MiB}; };
  const bool measured = verdict.status == kCorrect || (verdict.status == kBug && vram->share > 0.125);
  require(!measured || comes_true(is_idle, vram_patience()),
          "VRAM use differs between before and after all our processes; is the GPU in use?");
  return verdict;
}

// A leak counts only if it shows again, in fresh processes and in proportion at half the size.
Verdict run_measuring_vram(const Roles& roles) {
  const Verdict calibrated = run({{calibrate_vram, kStartsAtOnce}});
  require(calibrated.status == kCorrect, calibrated.text);
  vram->idle = vram_settled();
  hooks.start = [] {
    const int64_t before = vram_settled();
    initialize_and_warm_up();
    vram->overheads[this_process] = std::max<int64_t>(0, vram_settled() - before);
  };
  // A process's overhead must be gone before the next step, lest its going pass for that step's release.
  hooks.before_exit = [] { vram->before_exit = vram_used(); };
  hooks.after_exit = [](Process process) {
    const int64_t gone = vram->before_exit - std::exchange(vram->overheads[process], 0) * 3 / 4;
    comes_true([&] { return vram_used() <= gone; }, vram_patience());
    ++vram->departures;
  };
  const Verdict first = run_and_audit(roles);
  if (strcmp(first.subject, "vram") != 0 && strcmp(first.subject, "VRAM held") != 0) return first;
  const double share = vram->share;
  vram->confirming = true;
  const Verdict second = run_and_audit(roles);
  require(!strcmp(first.subject, second.subject) &&
              std::min(share, vram->share) >= 0.75 * std::max(share, vram->share),
          text_of("not confirmed at half the size (%s); is the GPU in use?", first.text));
  return first;
}

int64_t count_descriptors() { return numbered_entries("/proc/self/fd").size(); }

int64_t count_threads() { return numbered_entries("/proc/self/task").size(); }

// In bytes. Mapped device memory and libraries are shared, and so left out.
int64_t count_memory() {
  malloc_trim(0);  // what malloc keeps of freed memory would pass for a leak, or hide one
  int64_t all = 0, resident = 0, shared_pages = 0;
  require_system(bool(std::ifstream("/proc/self/statm") >> all >> resident >> shared_pages),
                 "/proc/self/statm");
  return (resident - shared_pages) * sysconf(_SC_PAGESIZE);
}

// In bytes.
int64_t count_shared_memory() {
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != "RssShmem:") continue;
  int64_t kibibytes = 0;
  require_system(bool(status >> kibibytes), "RssShmem in /proc/self/status");
  return kibibytes * 1024;
}

int64_t count_children() {
  int64_t count = 0;
  for (const int pid : numbered_entries("/proc")) {
    std::string line;
    std::getline(std::ifstream(text_of("/proc/%d/stat", pid)), line);
    // After the name come the state and the parent.
    count += line.find(')') != line.npos && atoi(line.c_str() + line.rfind(')') + 4) == getpid();
  }
  return count;
}

// A thread that is about to end, as one of ROCr's is after start-up, would hide a leaked one.
int64_t at_rest(int64_t (*count)()) {
  int64_t level = count();
  const auto stands = [&] {
    usleep(50000);
    const int64_t earlier = std::exchange(level, count());
    return earlier == level;
  };
  comes_true(stands, free_seconds);
  return level;
}

void expect_given_back(const char* resource, int64_t (*count)(), int64_t before, int64_t slack = 0) {
  if (comes_true([&] { return count() <= before + slack; }, free_seconds)) return;
  fail("leak", resource, text_of("%s went from %" PRId64 " to %" PRId64, resource, before, count()));
}

struct RuntimeFiles {
  size_t count;
  char paths[256][128];
};

RuntimeFiles* runtime_files = new_shared<RuntimeFiles>();

void note_file(const std::string& path) {
  const auto end = runtime_files->paths + runtime_files->count;
  if (std::find(runtime_files->paths, end, path) != end) return;
  require(runtime_files->count < std::size(runtime_files->paths),
          "the runtime made too many files to follow");
  snprintf(runtime_files->paths[runtime_files->count++], sizeof *end, "%s", path.c_str());
}

// The runtime's files that this process has mapped are known to be ours.
void note_runtime_files() {
  const std::string prefix = "/dev/shm/hip_";
  std::ifstream maps("/proc/self/maps");
  require_system(bool(maps), "/proc/self/maps");
  for (std::string word; maps >> word;) {
    if (word.compare(0, prefix.size(), prefix) != 0) continue;
    note_file(word);
    // HIP names an event's shared memory after a temporary file.
    if (word.compare(prefix.size(), 5, "event") == 0) note_file("/tmp/" + word.substr(prefix.size()));
  }
}

// Removes those that it finds.
void expect_no_files() {
  std::string left;
  for (size_t index = 0; index < runtime_files->count; ++index) {
    if (unlink(runtime_files->paths[index]) == 0) left += text_of(" %s", runtime_files->paths[index]);
  }
  if (!left.empty()) fail("leak", "files", "left behind:" + left);
}
