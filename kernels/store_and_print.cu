// Does what `stamp` does, and prints the value.
extern "C" __global__ void store_and_print(unsigned* words, unsigned long long stride,
                                           unsigned long long value) {
  printf("storing %x\n", (unsigned)value);
  words[(blockIdx.x * blockDim.x + threadIdx.x) * stride] = (unsigned)value;
}
