// HIP takes the descriptor by address through 7.0, and by value from 7.1.
void* fd_for_this_hip(const int& fd) { return hip_version >= 70100000 ? (void*)intptr_t(fd) : (void*)&fd; }

int64_t floor_mod(int64_t a, int64_t b) { return (a % b + b) % b; }

int64_t floor_div(int64_t a, int64_t b) { return (a - floor_mod(a, b)) / b; }

void write_bytes(void* device, size_t size, uint8_t byte) {
  CHECK(hipMemcpy(device, std::string(size, char(byte)).data(), size, hipMemcpyHostToDevice));
  CHECK(hipStreamSynchronize(nullptr));
}

void expect_on_host(const void* host, size_t size, uint8_t byte, const char* what = "bytes") {
  const std::string_view got((const char*)host, size);
  const size_t at = got.find_first_not_of(char(byte));
  if (at < size) FAIL("(wrong): %s: got 0x%02hhx at offset %zu, expected 0x%02x", what, got[at], at, byte);
}

void expect_bytes(void* device, size_t size, uint8_t byte, const char* what = "bytes") {
  std::string got(size, char(byte + 1));  // A copy that does nothing must not pass.
  CHECK(hipMemcpy(got.data(), device, size, hipMemcpyDeviceToHost));
% if reads_on_host
  expect_on_host(got.data(), size, byte, what);
% else
  const size_t at = got.find_first_not_of(char(byte));
  if (at < size) FAIL("(wrong): %s: got 0x%02hhx at offset %zu, expected 0x%02x", what, got[at], at, byte);
% endif
}

// Word i is (i % period) ** power.
std::string ramp(size_t size, uint32_t period, uint32_t power) {
  std::vector<uint32_t> words(size / 4 + 1, 1);
  for (size_t at = 0; at < words.size(); ++at)
    for (uint32_t factor = 0; factor < power; ++factor) words[at] *= at % period;
  return std::string((const char*)words.data(), size);
}

void write_data(void* device, const std::string& data) {
  CHECK(hipMemcpy(device, data.data(), data.size(), hipMemcpyHostToDevice));
  CHECK(hipStreamSynchronize(nullptr));
}

void expect_data_on_host(const void* host, const std::string& data, const char* what = "bytes") {
  const size_t at = std::mismatch(data.begin(), data.end(), (const char*)host).first - data.begin();
  if (at < data.size()) FAIL("(wrong): %s: they differ from offset %zu", what, at);
}

void expect_data(void* device, const std::string& data, const char* what = "bytes") {
  std::string got(data.size(), '\xff');
  CHECK(hipMemcpy(got.data(), device, got.size(), hipMemcpyDeviceToHost));
  expect_data_on_host(got.data(), data, what);
}

__global__ void scatter(unsigned* out, size_t step, unsigned value) { out[threadIdx.x * step] = value; }

// A kernel writes 256 words, spread evenly.
void write_stamps(void* device, size_t size, uint8_t byte) {
  scatter<<<1, 256>>>((unsigned*)device, size / 1024, byte * 0x01010101u);
  CHECK(hipStreamSynchronize(nullptr));
}

__global__ void gather(unsigned* to, unsigned* in, size_t step) { to[threadIdx.x] = in[threadIdx.x * step]; }

void expect_stamps(void* device, size_t size, uint8_t byte, const char* what = "bytes") {
% if reads_bytes
  unsigned* stamps{};
% else
  unsigned *stamps{}, expected = byte * 0x01010101u, got[256] = {~expected};
% endif
  CHECK(hipMalloc(&stamps, 1024));
  CHECK(hipMemset(stamps, byte + 1, 1024));
  gather<<<1, 256>>>(stamps, (unsigned*)device, size / 1024);
% if reads_bytes
  expect_bytes(stamps, 1024, byte, what);
% else
  CHECK(hipMemcpy(got, stamps, 1024, hipMemcpyDeviceToHost));
  for (unsigned word : got)
    if (word != expected) FAIL("(wrong): %s: got 0x%08x, expected 0x%08x", what, word, expected);
% endif
  CHECK(hipFree(stamps));
}

hipError_t launch(void* kernel, int blocks, int threads, hipStream_t stream, std::vector<uint64_t> values) {
  std::vector<void*> arguments;
  for (uint64_t& value : values) arguments.push_back(&value);
  return hipLaunchKernel(kernel, blocks, threads, arguments.data(), 0, stream);
}

std::string hex_of(const void* handle) {
  char digits[129];
  for (int at = 0; at < 64; ++at) snprintf(digits + 2 * at, 3, "%02x", ((const uint8_t*)handle)[at]);
  return digits;
}

hipIpcMemHandle_t handle_from_environment(const char* variable) {
  hipIpcMemHandle_t handle{};
  const std::string digits = getenv(variable) ?: "";
  if (digits.size() != 2 * sizeof handle) SKIP("the environment holds no handle");
  for (int at = 0; at < 64; ++at) handle.reserved[at] = std::stoi(digits.substr(2 * at, 2), nullptr, 16);
  return handle;
}

// To `spare` more than are open.
void limit_descriptors(int spare) {
  int highest = 0;
  for (const auto& file : std::filesystem::directory_iterator("/proc/self/fd"))
    highest = std::max(highest, std::stoi(file.path().filename()));
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = std::min<rlim_t>(limit.rlim_max, highest + spare);
  if (setrlimit(RLIMIT_NOFILE, &limit) != 0) SKIP("the limit on descriptors cannot be set");
}
