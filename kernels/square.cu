extern "C" __global__ void square(int* values, unsigned long long count) {
  const unsigned long long index = (unsigned long long)blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) values[index] *= values[index];
}
