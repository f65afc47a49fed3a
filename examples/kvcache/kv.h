/* A tiny KV cache: one GPU buffer, lent out in blocks, which other processes can read without a copy. */
#ifndef KV_H
#define KV_H

#include <hip/hip_runtime_api.h>
#include <stdbool.h>

enum { KV_BLOCK_BYTES = 1 << 20, KV_MOST_BLOCKS = 1024 };

typedef struct {
  char* base;
  int count;
  bool is_owner;
  bool is_lent[KV_MOST_BLOCKS];
} kv_cache;

/* What another process needs to open a cache. It can be sent as plain bytes. */
typedef struct {
  hipIpcMemHandle_t handle;
  int count;
} kv_ticket;

hipError_t kv_create(kv_cache* cache, int count);
hipError_t kv_share(const kv_cache* cache, kv_ticket* ticket);
hipError_t kv_open(kv_cache* cache, const kv_ticket* ticket);
/* Close every reader before you close the owner. */
hipError_t kv_close(kv_cache* cache);

/* Gives -1 if the cache is full. */
int kv_take(kv_cache* cache);
void kv_give_back(kv_cache* cache, int block);

hipError_t kv_write(const kv_cache* cache, int block, const void* data, size_t size);
hipError_t kv_read(const kv_cache* cache, int block, void* data, size_t size);

#endif
