// Does what `stamp` does, by way of a block of the device's heap, which it keeps.
extern "C" __global__ void store_through_heap(unsigned* words, unsigned long long stride,
                                              unsigned long long value) {
  // HIP asks the host for a block this large. Without volatile, the compiler would drop the allocation.
  volatile unsigned* block = (volatile unsigned*)malloc(1 << 20);
  if (!block) return;
  *block = (unsigned)value;
  words[(blockIdx.x * blockDim.x + threadIdx.x) * stride] = *block;
}
