// HIP's headers would take most of the rehearsal's time.
struct dim3 { unsigned x, y, z; };
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);

__attribute__((global)) void twice(float *value) { *value *= 2; }
