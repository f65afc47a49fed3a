// Repeats a round of HIP calls for two seconds, and prints how long one took.
#include <dlfcn.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <string>

template <class... Arguments>
void call(void* function, Arguments... arguments) {
  if (reinterpret_cast<int (*)(Arguments...)>(function)(arguments...) != 0) exit(2);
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
  round();
  const auto start = std::chrono::steady_clock::now();
  std::chrono::duration<double> took{};
  long count = 0;
  for (; took.count() < 2; count += 100, took = std::chrono::steady_clock::now() - start)
    for (int index = 0; index < 100; ++index) round();
  printf("%f us a round\n", took.count() * 1e6 / count);
}
