/* Runs the test that its argument names. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "kv.h"

#define EXPECT(condition)                                                       \
  do {                                                                          \
    if (!(condition)) {                                                         \
      fprintf(stderr, "%s:%d: expected %s\n", __FILE__, __LINE__, #condition);  \
      exit(EXIT_FAILURE);                                                       \
    }                                                                           \
  } while (0)

static const char prompt[] = "the keys and values of a prompt";

static void test_blocks_are_lent_again(void) {
  kv_cache cache;
  EXPECT(kv_create(&cache, 2) == hipSuccess);
  const int first = kv_take(&cache), second = kv_take(&cache);
  EXPECT(first != second && kv_take(&cache) == -1);
  kv_give_back(&cache, second);
  EXPECT(kv_take(&cache) == second);
  EXPECT(kv_close(&cache) == hipSuccess);
}

typedef struct {
  kv_ticket ticket;
  int block;
} request;

static void decode(int from_prefill) {
  request asked;
  kv_cache cache;
  char data[sizeof prompt];
  EXPECT(read(from_prefill, &asked, sizeof asked) == sizeof asked);
  EXPECT(kv_open(&cache, &asked.ticket) == hipSuccess);
  EXPECT(kv_read(&cache, asked.block, data, sizeof data) == hipSuccess);
  EXPECT(memcmp(data, prompt, sizeof data) == 0);
  EXPECT(kv_close(&cache) == hipSuccess);
}

static void test_share(void) {
  int ends[2], status;
  EXPECT(pipe(ends) == 0);
  /* A process that has started HIP must not fork, so this comes first. */
  const pid_t decoder = fork();
  EXPECT(decoder >= 0);
  if (decoder == 0) {
    close(ends[1]);
    decode(ends[0]);
    return;
  }
  kv_cache cache;
  EXPECT(kv_create(&cache, 128) == hipSuccess);
  request asked = {.block = kv_take(&cache)};
  EXPECT(kv_write(&cache, asked.block, prompt, sizeof prompt) == hipSuccess);
  EXPECT(kv_share(&cache, &asked.ticket) == hipSuccess);
  EXPECT(write(ends[1], &asked, sizeof asked) == sizeof asked);
  EXPECT(waitpid(decoder, &status, 0) == decoder && status == 0);
  EXPECT(kv_close(&cache) == hipSuccess);
  /* On ROCm 7.2, a process that has shared memory may crash in an ordinary exit (IPC-017). */
  _exit(EXIT_SUCCESS);
}

int main(int count, char** words) {
  EXPECT(count == 2);
  if (strcmp(words[1], "share") == 0) {
    test_share();
  } else {
    EXPECT(strcmp(words[1], "blocks_are_lent_again") == 0);
    test_blocks_are_lent_again();
  }
  return EXIT_SUCCESS;
}
