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

using PerCard = std::array<int64_t, kGpuCount>;

struct VramState {
  char counters[kGpuCount][128];  // the whole card's, from the driver: hipMemGetInfo may see only one process
  int card_of[kGpuCount];         // partitions of a card all count as the first of them
  int64_t total, before_exit;
  PerCard idle;
  PerCard overheads[kProcessCount];  // what each living process took at warm-up
  double lag;                        // how late the driver was seen to free
  int departures;
  bool confirming;
  double share;  // of the size, by which the last check was off
};

VramState* vram = new_shared<VramState>();

PerCard read_cards() {
  PerCard used{};
  for (int card = 0; card < kGpuCount; ++card) {
    const char* counter = vram->counters[card];
    require(!*counter || std::ifstream(counter) >> used[card], text_of("cannot read %s", counter));
  }
  return used;
}

int64_t sum_of(const PerCard& bytes) { return std::accumulate(bytes.begin(), bytes.end(), int64_t{0}); }

int64_t vram_used() { return sum_of(read_cards()); }

double vram_patience() { return std::max(free_seconds, 3 * vram->lag); }

// The readings, once their sum has stood within `band` for a while.
PerCard vram_settled(int64_t band = 16 * MiB) {
  const double window = std::max(0.1, 1.25 * vram->lag);
  PerCard used = read_cards();
  int64_t level = sum_of(used);
  double since = now_seconds();
  const auto stands = [&] {
    used = read_cards();
    if (std::abs(sum_of(used) - level) > band) level = sum_of(used), since = now_seconds();
    return now_seconds() - since >= window;
  };
  require(comes_true(stands, vram_patience() + 2 * window), "VRAM use keeps moving; is the GPU in use?");
  return used;
}

// Finds each GPU's counter, and proves that it follows an allocation.
void calibrate_vram() {
  require_gpus(kGpuCount);
  for (int device = 0; device < kGpuCount; ++device) {
    char bus[32] = "";
    size_t available = 0, total = 0;
    CHECK(hipSetDevice(device));
    CHECK(hipDeviceGetPCIBusId(bus, sizeof bus, device));
    CHECK(hipMemGetInfo(&available, &total));
    for (char& letter : bus) letter = static_cast<char>(tolower(letter));
    if (char* function = strrchr(bus, '.')) strcpy(function, ".0");  // partitions share the card's counter
    const std::string counter = text_of("/sys/bus/pci/devices/%s/mem_info_vram_used", bus);
    int& card = vram->card_of[device];
    while (card < device && counter != vram->counters[card]) ++card;
    snprintf(vram->counters[card], sizeof *vram->counters, "%s", counter.c_str());
    vram->total = total;
    const int64_t size = std::min(256 * MiB, total / 8), before = sum_of(vram_settled());
    void* buffer = nullptr;
    CHECK(hipMalloc(&buffer, size));
    require(comes_true([&] { return vram_used() > before + size * 3 / 4; }, free_seconds),
            counter + " does not rise with hipMalloc, so it cannot show a leak");
    CHECK(hipFree(buffer));
    const double freed_at = now_seconds();
    const bool fell = comes_true([&] { return vram_used() < before + size / 4; }, 4 * free_seconds);
    if (device > 0) continue;  // whether that one frees is for the case to find
    require(fell, counter + " does not fall with hipFree, so it cannot show a leak");
    vram->lag = now_seconds() - freed_at;
  }
}

// The size to allocate: cut to fit the card, and halved when a result is confirmed.
size_t size_that_fits(size_t nominal) {
  const int64_t room = vram->total - *std::max_element(vram->idle.begin(), vram->idle.end());
  const size_t fitted = std::min<int64_t>(nominal, std::max<int64_t>(0, room) / 2);
  require(fitted >= std::min(nominal, 64 * MiB), "too little VRAM is free");
  return fitted / (vram->confirming ? 2 : 1) / (4 * MiB) * (4 * MiB);
}

// What the case holds, besides its processes' own overhead.
PerCard held_of(PerCard used) {
  for (int card = 0; card < kGpuCount; ++card) {
    used[card] -= vram->idle[card];
    for (const PerCard& overhead : vram->overheads) used[card] -= overhead[card];
  }
  return used;
}

struct VramReading {
  PerCard held;
  PerCard buffers;  // how many of the check's size are on each card
  bool is_guess;
  int departures;
};

// Without `devices`, the check is about those on which the case holds that much.
VramReading read_vram(int64_t size, std::vector<int> devices = {}) {
  require(size >= int64_t{32 * MiB}, "the size is too small to show in VRAM use");
  VramReading reading{held_of(vram_settled(size / 16)), {}, devices.empty(), vram->departures};
  for (const int device : devices) {
    require(device >= 0 && device < kGpuCount, "the check names a GPU that the case does not have");
    ++reading.buffers[vram->card_of[device]];
  }
  for (int card = 0; card < kGpuCount && reading.is_guess; ++card) {
    reading.buffers[card] = reading.held[card] >= size - size / 8;
  }
  if (!sum_of(reading.buffers)) reading.buffers[0] = 1;
  return reading;
}

void check_vram(const VramReading& before, int64_t size, int64_t change, bool must_stay) {
  const int64_t tolerance = size / 8;
  PerCard excess{};
  const auto has_fallen = [&](const PerCard& used) {
    bool all = true, any = false;
    excess = held_of(used);
    for (int card = 0; card < kGpuCount; ++card) {
      excess[card] -= before.held[card] + change * before.buffers[card];
      all &= excess[card] < tolerance;
      any |= before.buffers[card] && excess[card] < -tolerance;
    }
    return must_stay ? any : all;
  };
  const bool fell = comes_true([&] { return has_fallen(read_cards()); }, vram_patience());
  require(has_fallen(vram_settled(tolerance / 2)) || !fell, "VRAM use fell and rose again; is the GPU in use?");
  // A process takes with it more than it had at warm-up, if it made streams since.
  const bool departed = vram->departures > before.departures;
  int64_t wrong = 0;
  bool some_right = false, other_wrong = false, unexplained = false;
  for (int card = 0; card < kGpuCount; ++card) {
    const bool named = before.buffers[card], early = excess[card] < (departed ? -size / 2 : -tolerance);
    const bool is_wrong = must_stay ? named && early : excess[card] > tolerance;
    if (is_wrong) wrong += std::abs(excess[card]);
    some_right |= named && !is_wrong;
    other_wrong |= !named && is_wrong;
    unexplained |= named && (excess[card] > tolerance || (excess[card] < -tolerance && !departed));
  }
  require(!(wrong && before.is_guess && some_right && !other_wrong),
          "the case holds that much on several GPUs; tell its check which are meant");
  const std::string amount = text_of("%.0f MiB of VRAM", 1.0 * wrong / MiB);
  vram->share = 1.0 * wrong / size;
  if (wrong && must_stay) fail("wrong", "VRAM held", amount + " was freed while it was still in use");
  if (wrong) fail("leak", "vram", amount + " is still held");
  require(!unexplained, "VRAM use moved by more than the case explains");
}

void expect_vram_released(const VramReading& before, int64_t size) { check_vram(before, size, -size, false); }

void expect_vram_returned(VramReading before, int64_t size) {
  before.buffers.fill(1);
  before.is_guess = false;
  check_vram(before, size, 0, false);
}

void expect_vram_kept(const VramReading& before, int64_t size) { check_vram(before, size, 0, true); }

Verdict run_and_audit(const Roles& roles) {
  std::fill_n(vram->overheads, kProcessCount, PerCard{});
  vram->share = 0;
  const Verdict verdict = run(roles);
  const auto is_idle = [] { return std::abs(vram_used() - sum_of(vram->idle)) <= int64_t{16 * MiB}; };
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
    const PerCard before = vram_settled();
    initialize_and_warm_up();
    const PerCard after = vram_settled();
    for (int card = 0; card < kGpuCount; ++card) {
      vram->overheads[this_process][card] = std::max<int64_t>(0, after[card] - before[card]);
    }
  };
  // A process's overhead must be gone before the next step, lest its going pass for that step's release.
  hooks.before_exit = [] { vram->before_exit = vram_used(); };
  hooks.after_exit = [](Process process) {
    const int64_t gone = vram->before_exit - sum_of(std::exchange(vram->overheads[process], {})) * 3 / 4;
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

std::vector<std::string> list_shared_files() {
  std::vector<std::string> paths;
  if (DIR* folder = opendir("/dev/shm")) {
    while (const dirent* entry = readdir(folder)) paths.push_back(std::string("/dev/shm/") + entry->d_name);
    closedir(folder);
  }
  return paths;
}

const std::vector<std::string> earlier_files = list_shared_files();

// Only the runtime maps shared files here, so it has made those that were not there at the start.
void note_runtime_files() {
  const std::string folder = "/dev/shm/", event = folder + "hip_event";
  std::ifstream maps("/proc/self/maps");
  require_system(bool(maps), "/proc/self/maps");
  for (std::string word; maps >> word;) {
    if (word.rfind(folder + "hip_", 0) != 0 && word.rfind(folder + "0x", 0) != 0) continue;
    if (std::find(earlier_files.begin(), earlier_files.end(), word) != earlier_files.end()) continue;
    note_file(word);
    // HIP names an event's shared memory after a temporary file.
    if (word.rfind(event, 0) == 0) note_file("/tmp/" + word.substr(word.find("event")));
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
