// Counts the words that `stamp` wrote to and that do not hold `value`.
extern "C" __global__ void count_unstamped(const unsigned* words, unsigned long long stride,
                                           unsigned long long value, unsigned* count) {
  if (words[(blockIdx.x * blockDim.x + threadIdx.x) * stride] != (unsigned)value) atomicAdd(count, 1u);
}
