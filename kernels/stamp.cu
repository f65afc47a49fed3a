// Writes `value` to every `stride`th word, one word a thread.
extern "C" __global__ void stamp(unsigned* words, unsigned long long stride, unsigned long long value) {
  words[(blockIdx.x * blockDim.x + threadIdx.x) * stride] = (unsigned)value;
}
