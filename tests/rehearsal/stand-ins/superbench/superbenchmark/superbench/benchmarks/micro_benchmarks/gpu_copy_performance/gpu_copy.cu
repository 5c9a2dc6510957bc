#include "kernel.cpp"

extern "C" int puts(const char *);

int main() { puts("cudaMemcpy"); }
