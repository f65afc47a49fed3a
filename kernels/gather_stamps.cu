// Collects the words that `stamp` writes to, one word a thread.
extern "C" __global__ void gather_stamps(const unsigned* words, unsigned long long stride, unsigned* stamps) {
  const unsigned index = blockIdx.x * blockDim.x + threadIdx.x;
  stamps[index] = words[index * stride];
}
