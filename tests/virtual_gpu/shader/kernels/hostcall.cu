// Kernels that call the host, which a kernel wakes with s_sendmsg.
extern "C" __global__ void greet() {
  if (threadIdx.x % 64 == 1) printf("%s %u.%u %.2f\n", "from", blockIdx.x, threadIdx.x, threadIdx.x / 4.0);
}

// A small block comes from the heap that the runtime prepares, and a large one from the host.
extern "C" __global__ void allocate() {
  const size_t words = threadIdx.x == 0 ? 1 << 20 : 16;
  volatile unsigned* block = static_cast<unsigned*>(malloc(words * sizeof(unsigned)));
  block[0] = block[words - 1] = blockIdx.x * 1000 + threadIdx.x;
  __syncthreads();
  if (threadIdx.x < 2) printf("kept %u\n", block[0] + block[words - 1]);
  free(const_cast<unsigned*>(block));
}

// What assert() expands to, since hiprtc does not define it.
extern "C" __global__ void insist() {
  if (blockIdx.x + threadIdx.x >= 128) __assert_fail("in range", "hostcall.cu", 7, "insist");
}

// The first workgroup waits for the second.
extern "C" __global__ void meet() {
  static unsigned arrived = 0;
  if (threadIdx.x != 0) return;
  atomicAdd(&arrived, 1);
  while (atomicAdd(&arrived, 0) < gridDim.x) {
  }
  printf("met %u\n", blockIdx.x);
}
