void start_hip() {
% if not (warms_up or (kernel and is_plain))
  CHECK(hipInit(0));
% endif
% if needs_version
  CHECK(hipRuntimeGetVersion(&hip_version));
% endif
% if kernel and is_plain
  hipFuncAttributes loaded{};
  CHECK(hipFuncGetAttributes(&loaded, (void*)${kernel}));  // Is --offload-arch right?
% endif
% if warms_up
  void* trial{};
% if gpus > 1
  int visible{};
  CHECK(hipGetDeviceCount(&visible));
  for (int device = std::min(visible, ${gpus}) - 1; device >= 0; --device) {
    CHECK(hipSetDevice(device));
% endif
% set indent = "    " if gpus > 1 else "  "
${indent}CHECK(hipMalloc(&trial, ${128 if measures_vram else 4} * MiB));
${indent}CHECK(hipMemset(trial, 0, 4096));  // The runtime makes its first queue, which it keeps.
% if warms_copies
${indent}std::string host(4 * MiB, 1);
${indent}CHECK(hipMemcpy(trial, host.data(), 4 * MiB, hipMemcpyHostToDevice));
${indent}CHECK(hipMemcpy(host.data(), trial, 4 * MiB, hipMemcpyDeviceToHost));
% endif
% if measures_vram
${indent}const int64_t lower = vram_used() - 96 * MiB;
% endif
${indent}CHECK(hipFree(trial));
% if measures_vram
${indent}if (${"device == 0 && " if gpus > 1 else ""}vram_used(lower) > lower) SKIP("mem_info_vram_used does not follow hipFree, so it cannot show a leak");
% endif
% if gpus > 1
  }
% endif
% endif
}

// Forks every process before any HIP call is made. Returns the first exit status that is not 0.
int run_processes() {
% if processes | length > 1
  for (auto& pair : sockets)
    if (socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair) != 0) SKIP("a socket cannot be made");
% endif
  void (*const steps[])() = {${processes | map(attribute="function") | join(", ")}};
  pid_t parent = getpid(), children[${processes | length}];
  for (int number = 0; number < ${processes | length}; ++number) {
    if ((children[number] = fork()) < 0) SKIP("a process cannot be forked");
    if (children[number] > 0) continue;
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent) _exit(77);
    this_process = Process(number);
% if not is_plain
    alarm(hang_seconds);
% endif
    steps[number]();
    ${note_call} "exit";
    exit(0);
  }
  int status = 0;
% if has_endings
  for (pid_t child; status == 0 && (child = wait(&status)) > 0;) {
    const int number = std::find(children, children + ${processes | length}, child) - children;
% if has_kills
    if (status == SIGKILL && kills_itself[number]) status = 0;
% endif
    has_ended[number] = status == 0;
  }
% else
  while (status == 0 && wait(&status) > 0) continue;
% endif
% if is_plain
  if (WIFSIGNALED(status)) SKIP("a process was killed; did the host run out of memory?");
  return WEXITSTATUS(status);
% else
  for (pid_t child : children)
    if (waitpid(child, nullptr, WNOHANG) == 0 && kill(child, SIGKILL) == 0) waitpid(child, nullptr, 0);
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
% endif
}

int main(${"int argc, char** argv" if harmful else ""}) {
  setbuf(stdout, nullptr);
% if harmful
  if (argc != 2 || strcmp(argv[1], "--allow-harmful")) SKIP(${harmful});
% endif
  signal(SIGALRM, [](int) { FAIL("(hang): %s, then nothing for %d s", last_call, hang_seconds); });
  for (int fatal : {SIGSEGV, SIGABRT, SIGBUS, SIGFPE, SIGILL, SIGTRAP})
    signal(fatal, [](int caught) { FAIL("(crash): %s, then signal %d", ${"own_call ?: " if has_threads else ""}last_call, caught); });
% for line in start
  ${line}
% endfor
% if is_forked
  if (int status = run_processes()) return status;
  puts("${passed}");
% else
  steps();
% if ending == "kill"
  puts("${passed}");
  _exit(0);
% else
  ${note_call} "exit";
  FILE* late = fdopen(1, "w");  // Its buffer is written last, so a crash in the exit prints no PASS.
  if (late && setvbuf(late, nullptr, _IOFBF, 0) == 0) fputs("${passed}\n", late);
% endif
% endif
}
