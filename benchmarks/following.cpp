// Repeats a round of HIP calls for a second, and prints the processor time of one, here and in the parent.
#include <dlfcn.h>
#include <time.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>

template <class... Arguments>
void call(void* function, Arguments... arguments) {
  if (reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) != 0) exit(2);
}

double processor_seconds() {
  double sum = 0;
  for (const pid_t pid : {getpid(), getppid()}) {
    clockid_t clock;
    timespec time;
    if (clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) != 0) exit(2);
    sum += time.tv_sec + time.tv_nsec / 1e9;
  }
  return sum;
}

int main(int, char** arguments) {
  void* library = dlopen("libamdhip64.so", RTLD_NOW);
#define HIP(name, ...) do { static void* found = dlsym(library, #name); call(found, __VA_ARGS__); } while (false)
  constexpr size_t kSize = 4096;
  void *stream, *buffer, *other;
  int device;
  HIP(hipStreamCreate, &stream);
  HIP(hipMalloc, &buffer, kSize);
  const std::map<std::string, std::function<void()>> rounds = {
      {"query", [&] { HIP(hipGetDevice, &device); }},
      {"work", [&] { HIP(hipMemsetAsync, buffer, 0, kSize, stream); HIP(hipStreamSynchronize, stream); }},
      {"buffers", [&] { HIP(hipMalloc, &other, kSize); HIP(hipFree, other); }},
      {"pool", [&] { HIP(hipMallocAsync, &other, kSize, stream); HIP(hipFreeAsync, other, stream); }},
  };
  const auto& round = rounds.at(arguments[1]);
  // The first few hundred frees wait for a reading of VRAM use.
  for (int index = 0; index < 500; ++index) round();
  const double start = processor_seconds();
  long count = 0;
  for (; processor_seconds() - start < 1; count += 1000)
    for (int index = 0; index < 1000; ++index) round();
  usleep(500000);  // for the parent to catch up
  printf("%f us a round\n", (processor_seconds() - start) * 1e6 / count);
}
