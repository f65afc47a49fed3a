// One process acts at a time, so each needs only one socket: [0] is its own end, [1] everyone else's.
int sockets[kProcessCount][2];

template <class T>
void send_value(Process to, const T& value) {
  require_system(send(sockets[to][1], &value, sizeof value, 0) == ssize_t{sizeof value}, "send");
}

template <class T>
T receive_value() {
  T value;
  const ssize_t size = TEMP_FAILURE_RETRY(recv(sockets[this_process][0], &value, sizeof value, 0));
  require_system(size == ssize_t{sizeof value}, "recv");
  return value;
}

void hand_over_to(Process next) { send_value(next, this_process); }

void wait_for(Process previous) { require(receive_value<int>() == previous, "a step came out of turn"); }

struct DescriptorMessage {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {};
  msghdr header{nullptr, 0, &data, 1, control, sizeof control, 0};
};

void send_descriptor(Process to, int fd) {
  if (fcntl(fd, F_GETFD) < 0) fail("wrong", "descriptor", text_of("descriptor %d is not open", fd));
  DescriptorMessage message;
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_len = CMSG_LEN(sizeof fd);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  memcpy(CMSG_DATA(rights), &fd, sizeof fd);
  require_system(sendmsg(sockets[to][1], &message.header, 0) == 1, "sendmsg");
}

int receive_descriptor() {
  DescriptorMessage message;
  require_system(TEMP_FAILURE_RETRY(recvmsg(sockets[this_process][0], &message.header, 0)) == 1, "recvmsg");
  const cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  require(rights != nullptr, "a descriptor did not arrive; raise `ulimit -n`");
  int fd = -1;
  memcpy(&fd, CMSG_DATA(rights), sizeof fd);
  return fd;
}

// A verdict is about one release, and the two libraries of it are found one by one.
void require_one_release() {
  int major = 0, minor = 0, rocr = 0;
  std::string files;
  std::ifstream maps("/proc/self/maps");
  for (std::string line; std::getline(maps, line);) {
    const char* name = line.c_str() + line.rfind('/') + 1;
    const bool is_hip = !major && sscanf(name, "libamdhip64.so.%d.%d", &major, &minor) == 2;
    if (is_hip || (!rocr && sscanf(name, "libhsa-runtime64.so.1.%d", &rocr) == 1)) {
      files += (files.empty() ? "" : " and ") + line.substr(line.find('/'));
    }
  }
  for (const auto& release : kReleases) {
    require(major != release[0] || minor != release[1] || !rocr || rocr == release[2],
            "HIP and ROCr are of different releases: " + files +
                "; build against the ROCm that you run on, and have no other in LD_LIBRARY_PATH");
  }
}

void initialize_hip() {
  require_one_release();
  int version = 0;
  enter("hipInit", __LINE__);
  const Result result = leave(hipInit(0));
  require(result.code == hipSuccess, "no usable GPU: " + describe(result));
  CHECK(hipRuntimeGetVersion(&version));
  shared->hip_version = version;
}

// A case that measures memory replaces these.
struct Hooks {
  void (*start)() = initialize_hip;
  void (*before_exit)() = [] {};
  void (*after_exit)(Process) = [](Process) {};
} hooks;

void start_hip() {
  hooks.start();
  shared->processes[this_process].started = true;
}

// Ends as a program does that returns from main() and frees nothing first.
[[noreturn]] void exit_normally() {
  shared->processes[this_process].exiting = true;
  enter("exit", __LINE__);
  exit(0);
}

[[noreturn]] void exit_process() {
  hooks.before_exit();
  exit_normally();
}

void die_of_sigkill() {
  hooks.before_exit();
  shared->processes[this_process].kills_itself = true;
  raise(SIGKILL);
}

// Returns if the child has ended well.
void share_fate_of(pid_t child) {
  int status = 0;
  require_system(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child, "waitpid");
  if (WIFSIGNALED(status)) {
    signal(WTERMSIG(status), SIG_DFL);
    raise(WTERMSIG(status));
  }
  if (status != 0) _exit(WEXITSTATUS(status));
}

// A forked child takes the steps, and this process shares its fate.
template <class Steps>
void in_forked_child(Steps steps) {
  const pid_t parent = getpid(), child = fork();
  require_system(child >= 0, "fork");
  if (child == 0) {
    require_system(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0, "prctl");
    if (getppid() == parent) steps();
    _exit(0);
  }
  share_fate_of(child);
}

void write_setting(const char* path, const std::string& text) {
  require_system(bool(std::ofstream(path) << text << std::flush), path);
}

// Goes on as in a container of its own. All processes that get a PID namespace have the same PID there.
void enter_namespaces(int kinds) {
  const unsigned user = geteuid(), group = getegid();
  const pid_t inner_pid = std::max(2, getppid());
  require_system(unshare(CLONE_NEWUSER | kinds) == 0, "unshare");
  write_setting("/proc/self/setgroups", "deny");
  write_setting("/proc/self/uid_map", text_of("%u %u 1", user, user));
  write_setting("/proc/self/gid_map", text_of("%u %u 1", group, group));
  if (!(kinds & CLONE_NEWPID)) return;
  // The first process only keeps the namespace, since Linux ignores the signals that it sends itself.
  int lifeline[2];
  char byte = 0;
  require_system(socketpair(AF_UNIX, SOCK_STREAM, 0, lifeline) == 0, "socketpair");
  const pid_t first = fork();
  require_system(first >= 0, "fork");
  if (first == 0) {
    close(lifeline[0]);
    std::ofstream last_pid("/proc/sys/kernel/ns_last_pid");
    _exit(!(last_pid << inner_pid - 1 << std::flush) || write(lifeline[1], &byte, 1) < 0 ||
          read(lifeline[1], &byte, 1) < 0);
  }
  close(lifeline[1]);
  require(read(lifeline[0], &byte, 1) == 1, "a PID cannot be chosen: /proc/sys/kernel/ns_last_pid is not writable");
  const pid_t child = fork();
  require_system(child >= 0, "fork");
  if (child == 0) {
    close(lifeline[0]);
    return;
  }
  share_fate_of(child);
  _exit(0);
}

void wait_for_exit(Process process) {
  while (!shared->processes[process].ended) usleep(1000);
  hooks.after_exit(process);
}

enum Start { kStartsAtOnce, kStartsLater };

struct Role {
  void (*steps)();
  Start start;
};

using Roles = std::vector<Role>;

[[noreturn]] void play(const Roles& roles) {
  // They start in turn, and all before the first step.
  for (size_t other = 0; other < roles.size(); ++other) {
    if (roles[other].start == kStartsLater) continue;
    if (static_cast<int>(other) == this_process) start_hip();
    while (!shared->processes[other].started) usleep(1000);
  }
  roles[this_process].steps();
  // Each keeps what it holds until the whole case is over.
  shared->processes[this_process].finished = true;
  for (size_t other = 0; other < roles.size(); ++other) {
    while (!shared->processes[other].finished && !shared->processes[other].ended) usleep(1000);
  }
  exit_normally();
}

// Adds the calls that a process is in to a verdict's subject, and returns them in words.
std::string calls_of(size_t process, std::string& subject) {
  std::string text;
  for (const Call& call : shared->processes[process].calls) {
    if (const char* source = call.text) {
      subject += (subject.empty() ? "" : " ") + name_of(source);
      text +=
          text_of("%s %s (line %d)", text.empty() ? " in" : ",", name_of(source).c_str(), call.line.load());
    }
  }
  return text;
}

Verdict judge_end(size_t process, int status) {
  const ProcessState& state = shared->processes[process];
  const bool killed = WIFSIGNALED(status) && WTERMSIG(status) == SIGKILL;
  if (killed ? state.kills_itself.load() : status == 0 && state.exiting)
    return verdict_of(kCorrect, "", "", "");
  std::string subject, text = kProcessNames[process];
  if (killed) return verdict_of(kNoVerdict, "", "", text + " was killed; did the host run out of memory?");
  text += WIFSIGNALED(status)
              ? text_of(" dies of signal %d (%s)", WTERMSIG(status), strsignal(WTERMSIG(status)))
              : text_of(" exits with status %d", WEXITSTATUS(status));
  text += calls_of(process, subject);
  Verdict verdict = verdict_of(kBug, "crash", subject, text);
  verdict.code = WIFSIGNALED(status) ? WTERMSIG(status) : -1;
  return verdict;
}

Verdict judge_stall(double seconds) {
  std::string subject, text;
  for (size_t process = 0; process < kProcessCount; ++process) {
    if (shared->processes[process].ended) continue;
    const std::string calls = calls_of(process, subject);
    if (!calls.empty()) text += text_of("; %s is%s", kProcessNames[process], calls.c_str());
  }
  // A stall outside every HIP call is no fault of the runtime's.
  return verdict_of(text.empty() ? kNoVerdict : kBug, "hang", subject,
                    text_of("no progress for %g s", seconds) + text);
}

// Reaps the children, and clears their entries, until all have ended well or one has not.
Verdict watch(std::vector<pid_t>& children, double patience) {
  uint64_t progress = 0;
  // Counted in looks, not by the clock, so that a suspended machine does not pass for a hang.
  for (double stalled = 0; !shared->decided; usleep(5000)) {
    bool running = false;
    for (size_t process = 0; process < children.size(); ++process) {
      int status = 0;
      if (children[process] && waitpid(children[process], &status, WNOHANG) > 0) {
        children[process] = 0;
        const Verdict verdict = judge_end(process, status);
        if (verdict.status != kCorrect) return shared->decided ? shared->verdict : verdict;
        shared->processes[process].ended = true;
        ++shared->progress;
      }
      running |= children[process] != 0;
    }
    if (!running) return verdict_of(kCorrect, "", "", "");
    const uint64_t now = shared->progress;
    stalled = now == progress ? stalled + 0.005 : 0;
    progress = now;
    // A cold start reads hundreds of megabytes of libraries.
    const double allowed = shared->hip_version ? patience : 6 * patience;
    if (stalled > allowed) return judge_stall(allowed);
  }
  return shared->verdict;
}

// Forks every process before any HIP call is made. None outlives this function, or this program.
Verdict run(const Roles& roles) {
  const double patience = seconds_from("HANG_SECONDS", 30) + kRuntimeRetrySeconds;
  const pid_t parent = getpid();
  new (shared) Shared{};
  signal(SIGCHLD, SIG_DFL);
  for (auto& pair : sockets) require_system(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) == 0, "socketpair");
  std::vector<pid_t> children;
  while (children.size() < roles.size()) {
    const pid_t child = fork();
    require_system(child >= 0, "fork");
    if (child == 0) {
      this_process = static_cast<int>(children.size());
      if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(kNoVerdict);
      play(roles);
    }
    children.push_back(child);
  }
  for (auto& pair : sockets) close(pair[0]), close(pair[1]);
  const Verdict verdict = watch(children, patience);
  for (const pid_t child : children) {
    if (child) kill(child, SIGKILL);
  }
  for (const pid_t child : children) {
    for (double waited = 0; child && waitpid(child, nullptr, WNOHANG) == 0; waited += 0.005, usleep(5000)) {
      if (waited < 60) continue;
      fprintf(stderr, "process %d cannot be killed: the GPU may be wedged\n", child);
      break;
    }
  }
  return verdict;
}

// Only AMD's out-of-tree module declares a version.
std::string kernel_driver() { return std::ifstream("/sys/module/amdgpu/version") ? "amdgpu-dkms" : "mainline"; }

// Whether amdgpu's interface is older than 3.`minor`. The request is DRM_IOCTL_VERSION.
bool drm_is_before(int minor) {
  for (int node = 128; node < 256; ++node) {
    const int fd = open(text_of("/dev/dri/renderD%d", node).c_str(), O_RDWR | O_CLOEXEC);
    if (fd < 0) continue;
    char name[8] = {};
    struct { int numbers[4]; size_t size; char* name; size_t others[4]; } version{{}, sizeof name - 1, name, {}};
    const bool is_amdgpu = ioctl(fd, _IOWR('d', 0, version), &version) == 0 && !strcmp(name, "amdgpu");
    close(fd);
    if (is_amdgpu) return version.numbers[1] < minor;
  }
  return false;
}

// From HIP 7.2 on, the default depends on the build.
bool may_use_ipc_mode(const std::string& mode, int version) {
  const char* variable = getenv("HSA_ENABLE_IPC_MODE_LEGACY");
  const std::string setting = variable && version >= 603 ? variable : "";
  if (setting == "0") return mode == "dmabuf";
  return mode == "legacy" || (setting != "1" && version >= 702);
}

// Another known bug, which stops this case before it can tell anything.
struct Blocker {
  const char* bug;
  const char* kind;
  const char* subject;  // empty: any
  int code;             // or the signal of a crash; 0: any
  int since, fixed_in;  // HIP versions, as 100 * major + minor
  const char* driver = nullptr;
  const char* ipc_mode = nullptr;
};

Verdict unless_blocked(Verdict verdict, std::initializer_list<Blocker> blockers) {
  const int version = verdict.hip_version / 100000;
  for (const Blocker& blocker : blockers) {
    const bool same_subject = !*blocker.subject || strstr(text_of(" %s ", verdict.subject).c_str(),
                                                          text_of(" %s ", blocker.subject).c_str());
    const bool applies = blocker.since <= version && version < blocker.fixed_in &&
                         (!blocker.driver || kernel_driver() == blocker.driver) &&
                         (!blocker.ipc_mode || may_use_ipc_mode(blocker.ipc_mode, version));
    if (applies && verdict.status == kBug && !strcmp(verdict.kind, blocker.kind) && same_subject &&
        (!blocker.code || blocker.code == verdict.code)) {
      return verdict_of(kNoVerdict, "", "", text_of("blocked by %s: %s", blocker.bug, verdict.text));
    }
  }
  return verdict;
}

int report(const Verdict& verdict) {
  if (const int version = verdict.hip_version) {
    printf("HIP %d.%d.%d\n", version / 10000000, version / 100000 % 100, version % 100000);
  }
  if (verdict.status == kBug && verdict.in_set_up) {
    printf("NO VERDICT: set-up failed (%s): %s\n", verdict.kind, verdict.text);
    return kNoVerdict;
  }
  if (verdict.status == kCorrect) puts("PASS: the behaviour is correct");
  if (verdict.status == kNoVerdict) printf("NO VERDICT: %s\n", verdict.text);
  if (verdict.status == kBug) {
    printf("FAIL (%s%s): %s\n", verdict.kind, verdict.under_test ? "" : ", outside the step under test",
           verdict.text);
  }
  return verdict.status;
}
