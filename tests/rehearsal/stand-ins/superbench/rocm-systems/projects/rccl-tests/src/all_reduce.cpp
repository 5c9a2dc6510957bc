#include "kernel.cpp"

extern "C" int printf(const char *, ...);
extern "C" const char *mpi_origin();

int main() { printf("@ORIGIN@ with %s\n", mpi_origin()); }
