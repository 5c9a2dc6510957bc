#include <rocblas/rocblas.h>

#include "kernel.cpp"

extern "C" int printf(const char *, ...);

int main() { printf("@ORIGIN@ on %s\n", rocblas_origin()); }
