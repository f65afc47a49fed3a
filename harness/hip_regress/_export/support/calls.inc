constexpr size_t KiB = size_t{1} << 10;

constexpr size_t MiB = size_t{1} << 20;

constexpr size_t GiB = size_t{1} << 30;

constexpr size_t TiB = size_t{1} << 40;

enum Status { kCorrect = 0, kBug = 1, kNoVerdict = 77 };

struct Verdict {
  Status status;
  char kind[16];      // error, leak, hang, crash or wrong
  char subject[256];  // the calls, resource or value that it is about
  int code;
  char text[2048];
  bool under_test, in_set_up;
  int hip_version;
};

struct Call {
  std::atomic<const char*> text;  // null between calls
  std::atomic<int> line;
};

struct ProcessState {
  std::atomic<bool> started, finished, exiting, kills_itself, ended;
  Call calls[kMaxThreads];
};

// What the processes tell main(), which watches them. The case's own data travels on sockets.
struct Shared {
  ProcessState processes[kProcessCount];
  std::atomic<uint64_t> progress;
  std::atomic<int> hip_version;
  std::atomic<bool> under_test, past_set_up, claimed, decided;
  char doubt[256];  // while it is not empty, why a failure would be no fault of the runtime's
  Verdict verdict;
};

template <class T>
T* new_shared() {
  void* memory = mmap(nullptr, sizeof(T), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (memory == MAP_FAILED) {
    perror("NO VERDICT: mmap");
    exit(kNoVerdict);
  }
  return new (memory) T{};
}

Shared* shared = new_shared<Shared>();

int this_process = -1;

thread_local int this_thread = 0;

thread_local bool counts_as_progress = true;

thread_local bool expects_error = false;

__attribute__((format(printf, 1, 2))) std::string text_of(const char* format, ...) {
  char text[2048];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(text, sizeof text, format, arguments);
  va_end(arguments);
  return text;
}

double seconds_from(const char* variable, double otherwise) {
  const char* text = getenv(variable);
  if (!text) return otherwise;
  char* end = nullptr;
  const double seconds = strtod(text, &end);
  if (*end == '\0' && seconds > 0) return seconds;
  printf("NO VERDICT: %s must be a positive number of seconds\n", variable);
  exit(kNoVerdict);
}

Verdict verdict_of(Status status, const char* kind, const std::string& subject, const std::string& text) {
  const bool in_set_up = *shared->doubt || !shared->hip_version || (kHasStepUnderTest && !shared->past_set_up);
  Verdict verdict{status, "", "", 0, "", shared->under_test, in_set_up, shared->hip_version};
  snprintf(verdict.kind, sizeof verdict.kind, "%s", kind);
  snprintf(verdict.subject, sizeof verdict.subject, "%s", subject.c_str());
  snprintf(verdict.text, sizeof verdict.text, "%s%s", text.c_str(), shared->doubt);
  return verdict;
}

// The first verdict stands. main() prints it, and ends every process.
[[noreturn]] void decide(const Verdict& verdict) {
  if (this_process < 0) {
    printf("NO VERDICT: %s\n", verdict.text);
    exit(kNoVerdict);
  }
  if (!shared->claimed.exchange(true)) {
    shared->verdict = verdict;
    shared->decided = true;
  }
  for (;;) pause();
}

[[noreturn]] void fail(const char* kind, const std::string& subject, const std::string& text, int code = 0) {
  Verdict verdict = verdict_of(kBug, kind, subject, kProcessNames[this_process] + (": " + text));
  verdict.code = code;
  decide(verdict);
}

void require(bool present, const std::string& reason) {
  if (!present) decide(verdict_of(kNoVerdict, "", "", reason));
}

void require_system(bool succeeded, const char* call) {
  if (!succeeded) require(false, text_of("%s failed: %s", call, strerror(errno)));
}

Call& current_call() { return shared->processes[this_process].calls[this_thread]; }

std::string name_of(const char* call) { return std::string(call, strcspn(call, "(")); }

void enter(const char* text, int line) {
  current_call().line = line;
  current_call().text = text;
}

struct Result {
  std::string call;
  int line;
  int code;  // HIP's, or ROCr's
};

Result leave(int code) {
  if (counts_as_progress) ++shared->progress;
  return {name_of(current_call().text.exchange(nullptr)), current_call().line, code};
}

std::string describe_code(const std::string& call, int code) {
  if (call.compare(0, 4, "hsa_") == 0) return text_of("%d (ROCr's status 0x%x)", code, code);
  return text_of("%d (%s)", code, hipGetErrorName(static_cast<hipError_t>(code)));
}

std::string describe(const Result& result) {
  return text_of("%s (line %d) gives ", result.call.c_str(), result.line) +
         describe_code(result.call, result.code);
}

void check(const Result& result) {
  if (result.code == hipSuccess) return;
  if (expects_error) throw result;
  if (result.code == hipErrorOutOfMemory && !shared->under_test) {
    require(false, describe(result) + " in set-up; is another job using the GPU?");
  }
  fail("error", result.call, describe(result), result.code);
}

// Lets main() name the call that hangs or crashes.
#define CHECK(call) check((enter(#call, __LINE__), leave(call)))

void check_error(const Result& result, std::initializer_list<int> codes) {
  std::string expected;
  for (const int code : codes) expected += (expected.empty() ? "" : " or ") + describe_code(result.call, code);
  const std::string text = describe(result) + ", expected " + (expected.empty() ? "an error" : expected);
  if (std::find(codes.begin(), codes.end(), result.code) != codes.end()) return;
  if (result.code == hipSuccess) fail("wrong", result.call, text);
  if (codes.size() > 0) fail("error", result.call, text, result.code);
}

// The call must give one of the codes; with none listed, any error.
#define EXPECT_ERROR(call, ...) check_error((enter(#call, __LINE__), leave(call)), __VA_ARGS__)

// One of the calls in `steps` must give one of the codes; with none listed, any error. That ends them.
template <class Steps>
void expect_error_in(std::initializer_list<int> codes, Steps steps) {
  Result result{"the last call", 0, hipSuccess};
  const bool outer = std::exchange(expects_error, true);
  try {
    steps();
    result.line = current_call().line;
  } catch (const Result& failed) {
    result = failed;
  }
  expects_error = outer;
  check_error(result, codes);
}

void step_under_test_begins() { shared->under_test = shared->past_set_up = true; }

void step_under_test_ends() { shared->under_test = false; }

// A long double holds every signed and unsigned 64-bit value exactly.
void check_value(bool holds, const char* what, long double got, const char* relation, long double bound) {
  if (!holds) fail("wrong", what, text_of("%s: got %.0Lf, expected %s%.0Lf", what, got, relation, bound));
}

void expect_equals(const char* what, long double got, long double bound) {
  check_value(got == bound, what, got, "", bound);
}

void expect_differs_from(const char* what, long double got, long double bound) {
  check_value(got != bound, what, got, "anything but ", bound);
}

void expect_at_most(const char* what, long double got, long double bound) {
  check_value(got <= bound, what, got, "at most ", bound);
}

void expect_at_least(const char* what, long double got, long double bound) {
  check_value(got >= bound, what, got, "at least ", bound);
}

uintptr_t address_of(const void* pointer) { return reinterpret_cast<uintptr_t>(pointer); }

void* offset_by(void* pointer, int64_t bytes) { return reinterpret_cast<void*>(address_of(pointer) + bytes); }

int64_t floor_mod(int64_t a, int64_t b) { return (a % b + b) % b; }

int64_t floor_div(int64_t a, int64_t b) { return (a - floor_mod(a, b)) / b; }

void* fd_by_value(int fd) { return reinterpret_cast<void*>(static_cast<intptr_t>(fd)); }

// HIP takes the descriptor by address through 7.0, and by value from 7.1.
void* fd_for_this_hip(const int& fd) {
  return shared->hip_version >= 70100000 ? fd_by_value(fd) : const_cast<int*>(&fd);
}
