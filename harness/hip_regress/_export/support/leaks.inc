size_t size_that_fits(size_t wish) {
  size_t available{}, total{};
  CHECK(hipMemGetInfo(&available, &total));
  if (available < 128 * MiB) SKIP("too little VRAM is free");
  return std::min(wish, available / 2) / (4 * MiB) * (4 * MiB);
}

// The partitions of a card share its counter.
std::vector<int64_t> read_cards() {
  int visible{};
  CHECK(hipGetDeviceCount(&visible));
  std::set<std::string> cards;
  for (int device = 0; device < std::min(visible, ${gpus}); ++device) {
    char bus[32];
    CHECK(hipDeviceGetPCIBusId(bus, sizeof bus, device));
    cards.emplace(bus, 10);
  }
  std::vector<int64_t> used;
  for (const std::string& card : cards) {
    std::ifstream counter("/sys/bus/pci/devices/" + card + ".0/mem_info_vram_used");
    if (!(counter >> used.emplace_back())) SKIP("sysfs does not tell the VRAM in use");
  }
  return used;
}

int64_t cards_holding(int64_t size) {
  int64_t count = 0;
  for (int64_t used : read_cards()) count += used >= size - size / 8;
  return std::max<int64_t>(1, count);
}

// The driver's count, once it has had time to fall.
int64_t vram_used(int64_t awaited = INT64_MAX) {
  int64_t used = 0, earlier = INT64_MAX / 2;
% if is_forked
  for (int look = 0, still = 0; still < 10 || (look < 100 && used > awaited); ++look, earlier = used) {
% else
  for (int look = 0; look < 10 || (look < 100 && used > awaited); ++look, earlier = used) {
% endif
    if (look > 0) usleep(${free_seconds} * 10000);  // Drivers free late.
% if gpus > 1
    used = 0;
    for (int64_t of_card : read_cards()) used += of_card;
% else
    char bus[32];
    CHECK(hipDeviceGetPCIBusId(bus, sizeof bus, 0));
    std::ifstream("/sys/bus/pci/devices/" + std::string(bus, 10) + ".0/mem_info_vram_used") >> used;
% endif
    if (used > earlier + int64_t(4 * MiB)) SKIP("VRAM use rises by itself; is another job using the GPU?");
% if is_forked
    still = used < earlier - int64_t(4 * MiB) ? 0 : still + 1;
% endif
  }
  return used;
}

void expect_vram(int64_t expected, int64_t tolerance${", bool may_be_less = false" if departs else ""}) {
  const int64_t excess = vram_used(expected + tolerance) - expected;
  if (excess > tolerance) FAIL("(leak): %ld MiB of VRAM is still held", excess >> 20);
  if (excess < -tolerance${" && !may_be_less" if departs else ""}) SKIP("VRAM use fell by more than the steps explain");
}

void skip_if_some_release(int64_t before, int64_t size, int64_t cards) {
  const int64_t all = cards * size - size / 8, freed = before - vram_used(before - all);
  if (freed >= size - size / 8 && freed < all) SKIP("several GPUs hold that much, and only some got it back");
}

void expect_vram_kept(int64_t expected, int64_t tolerance) {
  const int64_t lost = expected - vram_used(expected - tolerance - 1);
  if (lost > tolerance) FAIL("(wrong): VRAM held: %ld MiB was freed while it was still in use", lost >> 20);
  if (lost < -tolerance) SKIP("VRAM use rose by more than the steps explain");
}

int64_t count_files(const char* path) { return std::distance(std::filesystem::directory_iterator(path), {}); }

int64_t count_descriptors() { return count_files("/proc/self/fd"); }

int64_t count_threads() { return count_files("/proc/self/task"); }

int64_t resident_bytes(const char* kind) {
  malloc_trim(0);  // What malloc keeps of freed memory would pass for a leak, or hide one.
  std::ifstream status("/proc/self/status");
  std::string word;
  while (status >> word && word != kind) continue;
  if (!(status >> word)) SKIP("/proc/self/status does not tell the memory in use");
  return std::stol(word) * 1024;
}

int64_t count_memory() { return resident_bytes("RssAnon:"); }

int64_t count_shared_memory() { return resident_bytes("RssShmem:"); }

int64_t count_children() {
  int64_t count = 0;
  for (const auto& process : std::filesystem::directory_iterator("/proc")) {
    std::string line;  // After the name come the state and the parent.
    std::getline(std::ifstream(process.path() / "stat"), line);
    count += line.find(')') != line.npos && atoi(line.c_str() + line.rfind(')') + 4) == getpid();
  }
  return count;
}

// The count, once it has had time to fall.
int64_t at_rest(int64_t (*count)(), int64_t awaited = INT64_MAX) {
  for (int look = 0; look < 10 || (look < 100 && count() > awaited); ++look) {
    alarm(hang_seconds);
    usleep(${free_seconds} * 10000);  // Drivers free late.
  }
  return count();
}

void expect_given_back(const char* what, int64_t (*count)(), int64_t before, int64_t tolerance = 0) {
  const int64_t after = at_rest(count, before + tolerance);
  if (after - before > tolerance) FAIL("(leak): %s went from %ld to %ld", what, before, after);
}

char* const noted_files = (char*)shared_memory(MiB);

const std::set<std::filesystem::path> earlier_files(std::filesystem::directory_iterator("/dev/shm"), {});

// Those that it has made, and this process maps.
void note_runtime_files() {
  const std::string folder = "/dev/shm/";
  std::ifstream maps("/proc/self/maps");
  for (std::string word; maps >> word;) {
    if (word.rfind(folder + "hip_", 0) != 0 && word.rfind(folder + "0x", 0) != 0) continue;
    if (earlier_files.count(word) || strstr(noted_files, (word + " ").c_str())) continue;
    // HIP names an event's shared memory after a temporary file.
    if (word.rfind(folder + "hip_event", 0) == 0) word += " /tmp/" + word.substr(word.find("event"));
    if (strlen(noted_files) + word.size() + 2 > MiB) SKIP("the runtime makes too many files to follow");
    strcat(noted_files, (word + " ").c_str());
  }
}

// It removes those that it finds.
void expect_no_files() {
  std::string left;
  std::istringstream paths(noted_files);
  for (std::string path; paths >> path;)
    if (unlink(path.c_str()) == 0) left += " " + path;
  if (left.size() > 0) FAIL("(leak): files left behind:%s", left.c_str());
}
