void* shared_memory(size_t size) {
  return mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
}

% if is_forked
volatile bool& under_test = *(bool*)shared_memory(1);  // While it is false, a failure gives no verdict.
% else
volatile bool under_test = false;  // While it is false, a failure gives no verdict.
% endif

const char* volatile last_call = "";

thread_local const char* own_call = nullptr;  // A crash is told by the call of the thread that it strikes.

% if not is_plain
const int hang_seconds = ${hang_seconds};
% elif retry_seconds
const int hang_seconds = ${retry_seconds} + (atoi(getenv("HANG_SECONDS") ?: "") ?: 30);  // HIP retries for ${retry_seconds} s.
% else
const int hang_seconds = atoi(getenv("HANG_SECONDS") ?: "") ?: 30;
% endif

int hip_version = 0;

thread_local bool in_background = false;

// A thread that only keeps the runtime busy must not hide the hang of another.
void watch(const char* call) {
  own_call = call;
  if (in_background) return;
  last_call = call;
  alarm(hang_seconds);
}

#define SKIP(reason) (printf("NO VERDICT: %s\n", reason), _exit(77))

// From HIP 7.2 on, the default depends on the build.
bool may_use_legacy_ipc(bool legacy) {
  const char* setting = hip_version >= 60300000 ? getenv("HSA_ENABLE_IPC_MODE_LEGACY") ?: "" : "1";
  return *setting ? legacy == (*setting != '0') : legacy || hip_version >= 70200000;
}

bool has_dkms_driver() { return access("/sys/module/amdgpu/version", F_OK) == 0; }

thread_local char failure[1024];

// Another known bug leaves no verdict on this one.
void report_failure() {
% for blocker in blockers
  ${blocker}
% endfor
  printf("%s %s\n", under_test ? "FAIL" : "NO VERDICT", failure);
  _exit(under_test ? 1 : 77);
}

% if blockers
#define FAIL(...) (snprintf(failure, sizeof failure, __VA_ARGS__), report_failure())
% else
#define FAIL(format, ...) \
  (printf("%s " format "\n", under_test ? "FAIL" : "NO VERDICT", ##__VA_ARGS__), _exit(under_test ? 1 : 77))
% endif

% if uses_rocr
const char* name_of(int status) { return status < 4096 ? hipGetErrorName(hipError_t(status)) : "ROCr's"; }
% else
const char* name_of(int status) { return hipGetErrorName(hipError_t(status)); }
% endif

#define CHECK_STATUS(call, expected) \
  if (int status = (${watching}, call); !(expected)) \
    FAIL("(%s): %s gives %d (%s) on line %d, expected %s", status ? "error" : "wrong", ${"own_call" if has_threads else "last_call"}, status, \
         ${status_name}, __LINE__, #expected)

% if expects_errors
#define CHECK(call) CHECK_STATUS(call, status == 0)
% else
#define CHECK(call) \
  if (${"int" if uses_rocr else "hipError_t"} status = (${watching}, call)) \
    FAIL("(error): %s gives %d (%s) on line %d", #call, status, ${"name_of" if uses_rocr else "hipGetErrorName"}(status), __LINE__)
% endif

% if is_plain
#define TRY(call) if (int status = (${watching}, call)) return status
% else
#define TRY(call) if (int status = call) return status
% endif

#define EXPECT(what, got, relation, bound) \
  if (!(1.0L * (got) relation 1.0L * (bound))) \
    FAIL("(wrong): %s: got %.0Lf, expected %s %.0Lf", what, 1.0L * (got), #relation, 1.0L * (bound))

[[noreturn]] void skip_in_child(const char* reason) {
  fprintf(stderr, "%s\n", reason);
  _exit(77);
}

// Ends the test if it hangs.
struct Watchdog {
  Watchdog() { alarm(hang_seconds); }
  ~Watchdog() { alarm(0); }
};
