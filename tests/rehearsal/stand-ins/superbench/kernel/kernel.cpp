// Declared here, since HIP's header takes seconds to compile.
struct dim3 {
    unsigned x, y, z;
};
extern "C" int hipLaunchKernel(const void *, dim3, dim3, void **, unsigned long, void *);

__attribute__((global)) void fill(float *out) { *out = 1; }
