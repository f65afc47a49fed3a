// Kernels whose work-items depend on each other, or on their place in the grid.
using u64 = unsigned long long;

// Unlike blockDim, this is right in a workgroup that the edge of the grid cuts short.
extern "C" __device__ size_t __ockl_get_global_id(unsigned axis);

extern "C" __global__ void place(unsigned* out, u64 width, u64 height) {
  const u64 x = __ockl_get_global_id(0), y = __ockl_get_global_id(1), z = __ockl_get_global_id(2);
  out[(z * height + y) * width + x] += 1 + threadIdx.x + 100 * threadIdx.y + 10000 * threadIdx.z;
}

extern "C" __global__ void prefix_sums(unsigned* values) {
  __shared__ unsigned sums[256];
  unsigned* mine = &values[blockIdx.x * 256 + threadIdx.x];
  sums[threadIdx.x] = *mine;
  for (unsigned step = 1; step < 256; step *= 2) {
    __syncthreads();
    const unsigned before = threadIdx.x >= step ? sums[threadIdx.x - step] : 0;
    __syncthreads();
    sums[threadIdx.x] += before;
  }
  *mine = sums[threadIdx.x];
}

extern "C" __global__ void histogram(const unsigned* values, unsigned* counts) {
  __shared__ unsigned local[16];
  if (threadIdx.x < 16) local[threadIdx.x] = 0;
  __syncthreads();
  atomicAdd(&local[values[blockIdx.x * blockDim.x + threadIdx.x] % 16], 1);
  __syncthreads();
  if (threadIdx.x < 16) atomicAdd(&counts[threadIdx.x], local[threadIdx.x]);
}

extern "C" __global__ void totals(const unsigned* values, u64* integers, double* real) {
  const u64 value = values[blockIdx.x * blockDim.x + threadIdx.x];
  atomicAdd(&integers[0], value << 8);
  atomicMax(&integers[1], value);
  atomicXor(&integers[2], value);
  atomicAdd(real, double(value));
}

extern "C" __global__ void exchange(unsigned* values, u64* ballots) {
  unsigned sum = values[threadIdx.x];
  ballots[threadIdx.x / 64] = __ballot(sum % 2);
  for (int distance = 32; distance > 0; distance /= 2) sum += __shfl_xor(sum, distance);
  values[threadIdx.x] = sum;
}

__device__ __attribute__((noinline)) void write_through(unsigned* pointer, unsigned value) { *pointer = value; }

extern "C" __global__ void three_apertures(unsigned* out) {
  __shared__ unsigned shared[128];
  unsigned own = 0;
  shared[threadIdx.x] = 0;
  write_through(threadIdx.x % 3 == 0 ? &out[threadIdx.x] : threadIdx.x % 3 == 1 ? &shared[threadIdx.x] : &own, 1);
  out[threadIdx.x] += 10 * shared[threadIdx.x] + 100 * own;
}

// The first wave spins until the last one has run.
extern "C" __global__ void wait_for_last_wave(unsigned* flag) {
  if (threadIdx.x == blockDim.x - 1) __atomic_store_n(flag, 7, __ATOMIC_RELEASE);
  __builtin_amdgcn_wave_barrier();
  if (threadIdx.x != 0) return;
  while (__atomic_load_n(flag, __ATOMIC_ACQUIRE) == 0) {
  }
  flag[1] = flag[0];
}

// Plain loads and stores under a lock, which ThreadSanitizer can check.
extern "C" __global__ void count_under_lock(unsigned* lock, unsigned char* counts) {
  while (__hip_atomic_exchange(lock, 1, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_SYSTEM) != 0) __builtin_amdgcn_s_sleep(1);
  ++counts[blockIdx.x % 16];
  __atomic_store_n(lock, 0, __ATOMIC_RELEASE);
}

extern "C" __global__ void give_up() { __builtin_trap(); }
