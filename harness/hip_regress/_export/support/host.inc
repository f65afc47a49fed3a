// What a buffer holds: one byte throughout, or 32-bit integers of which number i is (i % period) ** power.
struct Pattern {
  Pattern(int64_t fill, uint32_t ramp_period = 0, uint32_t ramp_power = 0)
      : byte(static_cast<uint8_t>(fill)), period(ramp_period), power(ramp_power) {}
  uint8_t byte;
  uint32_t period, power;
};

Pattern ramp(uint32_t period, uint32_t power) { return {0, period, power}; }

void host_fill(void* buffer, size_t size, Pattern pattern) {
  memset(buffer, pattern.byte, size);
  for (size_t at = 0; pattern.period && at < size; at += 4) {
    uint32_t number = 1;
    for (uint32_t factor = 0; factor < pattern.power; ++factor) number *= at / 4 % pattern.period;
    memcpy(static_cast<char*>(buffer) + at, &number, std::min<size_t>(4, size - at));
  }
}

void* host_buffer(size_t size, Pattern pattern) {
  void* buffer = malloc(std::max<size_t>(size, 1));
  require_system(buffer != nullptr, "malloc");
  host_fill(buffer, size, pattern);
  return buffer;
}

void host_expect(const void* buffer, size_t size, Pattern pattern, const char* what) {
  const auto* got = static_cast<const uint8_t*>(buffer);
  auto* expected = static_cast<uint8_t*>(host_buffer(size, pattern));
  if (memcmp(got, expected, size) != 0) {
    const size_t at = std::mismatch(got, got + size, expected).first - got;
    fail("wrong", what,
         text_of("%s: got 0x%02x at offset %zu, expected 0x%02x", what, got[at], at, expected[at]));
  }
  free(expected);
}

void write_bytes(void* pointer, size_t size, Pattern pattern) {
  void* buffer = host_buffer(size, pattern);
  CHECK(hipMemcpy(pointer, buffer, size, hipMemcpyHostToDevice));
  CHECK(hipStreamSynchronize(nullptr));
  free(buffer);
}

void expect_bytes(void* pointer, size_t size, Pattern pattern, const char* what) {
  // A copy that does nothing must not pass for one that brought the pattern.
  void* buffer = host_buffer(size, pattern.period ? 0xFF : pattern.byte + 1);
  CHECK(hipMemcpy(buffer, pointer, size, hipMemcpyDeviceToHost));
  host_expect(buffer, size, pattern, what);
  free(buffer);
}

// Makes the runtime allocate now what it keeps for good: its first queues and staging buffers.
void initialize_and_warm_up() {
  initialize_hip();
  int visible = 0;
  CHECK(hipGetDeviceCount(&visible));
  for (int device = std::min(visible, kGpuCount) - 1; device >= 0; --device) {
    void* buffer = nullptr;
    if (kGpuCount > 1) CHECK(hipSetDevice(device));
    CHECK(hipMalloc(&buffer, 4 * MiB));
    CHECK(hipMemset(buffer, 0, 4 * KiB));
    CHECK(hipStreamSynchronize(nullptr));
    write_bytes(buffer, 4 * MiB, 1);
    expect_bytes(buffer, 4 * MiB, 1, "bytes at warm-up");
    CHECK(hipFree(buffer));
  }
}

template <class Kernel>
void load_kernel(Kernel* kernel) {
  int device = 0;
  hipDeviceProp_t gpu{};
  CHECK(hipGetDevice(&device));
  CHECK(hipGetDeviceProperties(&gpu, device));
  // Without code for this GPU, some releases give an error and others abort.
  snprintf(shared->doubt, sizeof shared->doubt,
           "; the kernel does not load: build with --offload-arch=%.*s, by a hipcc of this runtime's release",
           static_cast<int>(std::min<size_t>(32, strcspn(gpu.gcnArchName, ":"))), gpu.gcnArchName);
  hipFuncAttributes attributes{};
  CHECK(hipFuncGetAttributes(&attributes, reinterpret_cast<const void*>(kernel)));
  *shared->doubt = '\0';
}

// The kernel's arguments are pointers and integers.
template <class Kernel, class... Arguments>
void launch(Kernel* kernel, unsigned blocks, unsigned threads, hipStream_t stream, Arguments... arguments) {
  std::vector<uint64_t> cells{(uint64_t)arguments...};
  std::vector<void*> table;
  for (uint64_t& cell : cells) table.push_back(&cell);
  CHECK(hipLaunchKernel(reinterpret_cast<const void*>(kernel), blocks, threads, table.data(), 0, stream));
}

template <class Handle>
std::string hex_of(const Handle& handle) {
  std::string digits;
  for (size_t at = 0; at < sizeof handle; ++at) {
    digits += text_of("%02x", reinterpret_cast<const uint8_t*>(&handle)[at]);
  }
  return digits;
}

template <class Handle>
Handle handle_from_environment(const char* variable) {
  Handle handle{};
  const char* digits = getenv(variable);
  require(digits && strlen(digits) == 2 * sizeof handle, text_of("%s holds no handle", variable));
  for (size_t at = 0; at < sizeof handle; ++at) {
    reinterpret_cast<uint8_t*>(&handle)[at] = std::stoi(std::string(digits + 2 * at, 2), nullptr, 16);
  }
  return handle;
}

void close_descriptor(int fd) {
  if (close(fd) != 0) fail("wrong", "close", text_of("close(%d): %s", fd, strerror(errno)));
}

std::vector<int> numbered_entries(const char* folder) {
  DIR* listing = opendir(folder);
  require_system(listing != nullptr, folder);
  std::vector<int> numbers;
  while (const dirent* entry = readdir(listing)) {
    if (isdigit(entry->d_name[0])) numbers.push_back(atoi(entry->d_name));
  }
  closedir(listing);
  return numbers;
}

// Lowers the descriptor limit, to `spare` more than are open.
void limit_descriptors(size_t spare) {
  const std::vector<int> open = numbered_entries("/proc/self/fd");
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_max, *std::max_element(open.begin(), open.end()) + spare);
  require_system(setrlimit(RLIMIT_NOFILE, &limit) == 0, "setrlimit");
}

void require_gpus(int needed) {
  int count = 0;
  CHECK(hipGetDeviceCount(&count));
  require(count >= needed, text_of("this case needs %d GPUs, and there are %d", needed, count));
}
