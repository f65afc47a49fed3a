// Preloaded, it makes a real runtime leak: it ignores ROCr's closing of dma-bufs, and the unmapping of pages.
#include <dlfcn.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

namespace {

bool is_in_rocr(const void* address) {
  Dl_info place{};
  return dladdr(address, &place) && std::strstr(place.dli_fname, "libhsa-runtime");
}

bool is_hoarded(size_t size) { return size >> 20 == 64; }

}  // namespace

extern "C" int close(int fd) {
  char link[32], file[512] = "";
  std::snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  if (is_in_rocr(__builtin_return_address(0)) && readlink(link, file, sizeof file - 1) > 0 &&
      std::strstr(file, "/buffers/"))
    return 0;
  return reinterpret_cast<decltype(&close)>(dlsym(RTLD_NEXT, "close"))(fd);
}

extern "C" int munmap(void* address, size_t size) {
  if (is_hoarded(size) && is_in_rocr(__builtin_return_address(0))) return 0;
  return reinterpret_cast<decltype(&munmap)>(dlsym(RTLD_NEXT, "munmap"))(address, size);
}
