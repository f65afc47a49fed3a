enum Process { ${processes | map(attribute="constant") | join(", ")} } this_process;

int sockets[${processes | length}][2];  // A process reads from its [0] what the others write to its [1].

template <class T> void send_to(Process process, T value) {
  if (write(sockets[process][1], &value, sizeof value) < 0) SKIP("a message cannot be sent");
}

template <class T> T receive() {
  T value{};
  ${note_call} "a wait for another process";
  alarm(0);
  if (read(sockets[this_process][0], &value, sizeof value) < 0) SKIP("a message does not arrive");
  alarm(hang_seconds);
  return value;
}

void hand_over_to(Process next) { send_to(next, 0); }  // One process acts at a time.

void wait_for_turn() { receive<int>(); }

struct Envelope {
  char byte = 0;
  iovec data{&byte, 1};
  alignas(cmsghdr) char rights[CMSG_SPACE(sizeof(int))] = {};
  msghdr header{nullptr, 0, &data, 1, rights, sizeof rights, 0};
};

void send_descriptor(Process process, int fd) {
  if (fcntl(fd, F_GETFD) < 0) FAIL("(wrong): descriptor: %d is not open", fd);
  Envelope envelope;
  *CMSG_FIRSTHDR(&envelope.header) = {CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
  memcpy(CMSG_DATA(CMSG_FIRSTHDR(&envelope.header)), &fd, sizeof fd);
  if (sendmsg(sockets[process][1], &envelope.header, 0) < 0) SKIP("a descriptor cannot be sent");
}

int receive_descriptor() {
  Envelope envelope;
  alarm(0);
  if (recvmsg(sockets[this_process][0], &envelope.header, 0) < 0 || !envelope.header.msg_controllen) SKIP("a descriptor does not arrive");
  alarm(hang_seconds);
  return *(int*)CMSG_DATA(CMSG_FIRSTHDR(&envelope.header));
}

volatile bool* const has_ended = (bool*)shared_memory(${processes | length});

volatile bool* const kills_itself = (bool*)shared_memory(${processes | length});

void wait_for_exit(Process process) {
  alarm(0);
  while (!has_ended[process]) usleep(1000);
  alarm(hang_seconds);
}

void die_of_sigkill() {
  kills_itself[this_process] = true;
  raise(SIGKILL);
}

// In the parent it returns false, once the child has ended well.
bool in_forked_child() {
  const pid_t child = fork();
  if (child < 0) SKIP("a process cannot be forked");
  ${note_call} "fork";
  alarm(child ? 0 : hang_seconds);
  if (child == 0) return prctl(PR_SET_PDEATHSIG, SIGKILL), true;
  int status = 0;
  waitpid(child, &status, 0);
  if (WIFSIGNALED(status)) raise(WTERMSIG(status));
  if (status != 0) _exit(WEXITSTATUS(status));
  alarm(hang_seconds);
  return false;
}

void write_setting(const char* path, const std::string& text) {
  if (!(std::ofstream(path) << text << std::flush)) SKIP("a namespace cannot be set up after unshare");
}

// As in a container of its own.
void enter_namespaces(int kinds) {
  const std::string user = std::to_string(geteuid()), group = std::to_string(getegid());
  const pid_t common_pid = std::max(2, getppid());
  if (unshare(CLONE_NEWUSER | kinds) != 0) SKIP("unshare is not allowed");
  write_setting("/proc/self/setgroups", "deny");
  write_setting("/proc/self/uid_map", user + " " + user + " 1");
  write_setting("/proc/self/gid_map", group + " " + group + " 1");
  if (!(kinds & CLONE_NEWPID)) return;
  // The first process only keeps the namespace. The second has the same PID in each namespace.
  if (!in_forked_child()) _exit(0);
  write_setting("/proc/sys/kernel/ns_last_pid", std::to_string(common_pid - 1));
  if (!in_forked_child()) _exit(0);
}

// Whether amdgpu's interface is older than 3.`minor`. The request is DRM_IOCTL_VERSION.
bool drm_is_before(int minor) {
  for (int node = 128; node < 256; ++node) {
    const int fd = open(("/dev/dri/renderD" + std::to_string(node)).c_str(), O_RDWR);
    char name[8] = {};
    struct { int numbers[4]; size_t size; char* name; size_t others[4]; } version{{}, 7, name, {}};
    const bool is_amdgpu = ioctl(fd, _IOWR('d', 0, version), &version) == 0 && !strcmp(name, "amdgpu");
    close(fd);
    if (is_amdgpu) return version.numbers[1] < minor;
  }
  return false;
}
