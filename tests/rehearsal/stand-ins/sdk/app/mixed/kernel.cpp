#include <hip/hip_runtime.h>

#ifdef __HIP_DEVICE_COMPILE__
#include "device.h"
#else
#define FACTOR 0
#endif

__global__ void scale(float *values) { values[threadIdx.x] *= FACTOR; }
