#include <hip/hip_runtime.h>

__host__ __device__ static float scaled(float value) { return 3 * value; }

__global__ void scale(float *values) { values[threadIdx.x] = scaled(values[threadIdx.x]); }

extern "C" float scale_on_host(float value) { return scaled(value); }
