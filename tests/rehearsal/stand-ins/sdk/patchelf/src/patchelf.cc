#include <cstdio>

int main() { std::puts("the pinned patchelf"); }
