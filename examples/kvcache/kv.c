#include "kv.h"

static bool fits(const kv_cache* cache, int block, size_t size) {
  return block >= 0 && block < cache->count && size <= KV_BLOCK_BYTES;
}

static char* address_of(const kv_cache* cache, int block) { return cache->base + (size_t)block * KV_BLOCK_BYTES; }

hipError_t kv_create(kv_cache* cache, int count) {
  if (count < 1 || count > KV_MOST_BLOCKS) return hipErrorInvalidValue;
  *cache = (kv_cache){.count = count, .is_owner = true};
  return hipMalloc((void**)&cache->base, (size_t)count * KV_BLOCK_BYTES);
}

hipError_t kv_share(const kv_cache* cache, kv_ticket* ticket) {
  const hipError_t status = hipDeviceSynchronize();
  ticket->count = cache->count;
  return status == hipSuccess ? hipIpcGetMemHandle(&ticket->handle, cache->base) : status;
}

hipError_t kv_open(kv_cache* cache, const kv_ticket* ticket) {
  *cache = (kv_cache){.count = ticket->count};
  return hipIpcOpenMemHandle((void**)&cache->base, ticket->handle, hipIpcMemLazyEnablePeerAccess);
}

hipError_t kv_close(kv_cache* cache) {
  const hipError_t status = cache->is_owner ? hipFree(cache->base) : hipIpcCloseMemHandle(cache->base);
  *cache = (kv_cache){0};
  return status;
}

int kv_take(kv_cache* cache) {
  for (int block = 0; cache->is_owner && block < cache->count; ++block) {
    if (cache->is_lent[block]) continue;
    cache->is_lent[block] = true;
    return block;
  }
  return -1;
}

void kv_give_back(kv_cache* cache, int block) { cache->is_lent[block] = false; }

hipError_t kv_write(const kv_cache* cache, int block, const void* data, size_t size) {
  if (!fits(cache, block, size)) return hipErrorInvalidValue;
  return hipMemcpy(address_of(cache, block), data, size, hipMemcpyHostToDevice);
}

hipError_t kv_read(const kv_cache* cache, int block, void* data, size_t size) {
  if (!fits(cache, block, size)) return hipErrorInvalidValue;
  return hipMemcpy(data, address_of(cache, block), size, hipMemcpyDeviceToHost);
}
