// `following LOOP ROUNDS` repeats a round of HIP calls, and prints the time of one, followed and not.
// The two take turns every hundred rounds, since a pool's calls vary by far more than following costs.
#include <dlfcn.h>
#include <link.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <fstream>
#include <functional>
#include <map>
#include <string>

void* const library = dlopen("libamdhip64.so", RTLD_NOW);

// The follower changes the symbols in memory, so those in the file lead past it.
void* unfollowed(const std::string& name) {
  link_map* map;
  dlinfo(library, RTLD_DI_LINKMAP, &map);
  const std::string command = "nm -D '" + std::string(map->l_name) + "' | grep -E ' " + name + "(@|$)'";
  FILE* listing = popen(command.c_str(), "r");
  unsigned long offset;
  if (fscanf(listing, "%lx", &offset) != 1) exit(2);
  pclose(listing);
  return reinterpret_cast<void*>(map->l_addr + offset);
}

template <class... Arguments>
void call(void* function, Arguments... arguments) {
  if (reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) != 0) exit(2);
}

#define HIP(name, ...)                                                 \
  do {                                                                 \
    static void* found[] = {unfollowed(#name), dlsym(library, #name)}; \
    call(found[is_followed], __VA_ARGS__);                             \
  } while (false)

// The thread's work and its waits, but not the time for which other load has kept it from a core.
double microseconds() {
  const auto kept_ns = [] {
    double running = 0, kept = 0;
    std::ifstream("/proc/thread-self/schedstat") >> running >> kept;
    return kept;
  };
  for (;;) {
    const double kept = kept_ns(), now = std::chrono::steady_clock::now().time_since_epoch().count();
    if (kept == kept_ns()) return (now - kept) / 1e3;
  }
}

int main(int, char** arguments) {
  constexpr size_t kSize = 4096;
  constexpr long kTurn = 100;
  void *stream, *buffer, *other;
  int device;
  bool is_followed = true;
  HIP(hipStreamCreate, &stream);
  HIP(hipMalloc, &buffer, kSize);
  const std::map<std::string, std::function<void()>> rounds = {
      {"query", [&] { HIP(hipGetDevice, &device); }},
      {"buffers", [&] { HIP(hipMalloc, &other, kSize); HIP(hipFree, other); }},
      {"pool", [&] { HIP(hipMallocAsync, &other, kSize, stream); HIP(hipFreeAsync, other, stream); }},
  };
  const auto& round = rounds.at(arguments[1]);
  const auto time_of = [&](long count) {
    const double start = microseconds();
    while (count--) round();
    return microseconds() - start;
  };
  const long count = atol(arguments[2]);
  time_of(1);
  const double first = time_of(500);
  double sums[2] = {};
  for (long turn = 0; turn < 2 * count / kTurn; ++turn) {
    // This order favours neither, whatever the runtime does at regular intervals.
    is_followed = __builtin_parityl(turn);
    sums[is_followed] += time_of(kTurn);
  }
  printf("microseconds: %f %f %f\n", sums[true] / count, sums[false] / count, first);
}
