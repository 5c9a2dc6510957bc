// Preloaded in place of the HIP calls that need a device, so that a model compiles on a machine with
// no GPU. It claims one GPU of $ROCM_ARCH, and writes each code object that is loaded into
// $CODE_OBJECTS. No kernel runs.

#include <elf.h>
#include <hip/hip_runtime_api.h>
#include <sys/mman.h>

#include <atomic>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <string>

namespace {

constexpr size_t memory = size_t{16} << 30;
std::atomic<size_t> allocated;

char* device_memory() {
    static void* start = mmap(nullptr, memory, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    return static_cast<char*>(start);
}

template <typename Handle> hipError_t create(Handle* handle) {
    static char dummy;
    *handle = reinterpret_cast<Handle>(&dummy);
    return hipSuccess;
}

template <typename T> hipError_t answer(T* result, T value) {
    *result = value;
    return hipSuccess;
}

} // namespace

extern "C" {

hipError_t hipGetDeviceCount(int* count) { return answer(count, 1); }
hipError_t hipGetDevice(int* device) { return answer(device, 0); }
hipError_t hipSetDevice(int) { return hipSuccess; }

hipError_t hipGetDeviceProperties(hipDeviceProp_t* device, int) {
    *device = {};
    std::strncpy(device->gcnArchName, std::getenv("ROCM_ARCH"), sizeof device->gcnArchName - 1);
    device->warpSize = std::strlen(device->gcnArchName) == std::strlen("gfx1100") ? 32 : 64;
    device->multiProcessorCount = 48;
    device->maxThreadsPerBlock = 1024;
    device->maxThreadsPerMultiProcessor = 2048;
    device->sharedMemPerBlock = 64 << 10;
    device->totalGlobalMem = memory;
    return hipSuccess;
}

hipError_t hipModuleLoadData(hipModule_t* module, const void* image) {
    static std::atomic<int> count;
    // The table of sections comes last.
    const auto* header = static_cast<const Elf64_Ehdr*>(image);
    std::ofstream(std::getenv("CODE_OBJECTS") + ("/" + std::to_string(count++) + ".co"))
        .write(static_cast<const char*>(image), header->e_shoff + header->e_shnum * header->e_shentsize);
    return create(module);
}
hipError_t hipModuleGetFunction(hipFunction_t* function, hipModule_t, const char*) { return create(function); }
hipError_t hipModuleUnload(hipModule_t) { return hipSuccess; }

hipError_t hipEventCreateWithFlags(hipEvent_t* event, unsigned) { return create(event); }
hipError_t hipEventDestroy(hipEvent_t) { return hipSuccess; }
hipError_t hipStreamCreateWithFlags(hipStream_t* stream, unsigned) { return create(stream); }
hipError_t hipStreamDestroy(hipStream_t) { return hipSuccess; }
hipError_t hipStreamSynchronize(hipStream_t) { return hipSuccess; }
hipError_t hipDeviceSynchronize() { return hipSuccess; }

// The model's weights go to the host's memory.
hipError_t hipMemGetInfo(size_t* free, size_t* total) { return answer(free, *total = memory); }
hipError_t hipMalloc(void** pointer, size_t size) {
    *pointer = device_memory() + allocated.fetch_add((size + 255) / 256 * 256);
    return allocated <= memory ? hipSuccess : hipErrorOutOfMemory;
}
hipError_t hipFree(void*) { return hipSuccess; }
hipError_t hipPointerGetAttributes(hipPointerAttribute_t* attributes, const void* pointer) {
    const bool is_ours = pointer >= device_memory() && pointer < device_memory() + memory;
    return answer(&attributes->type, is_ours ? hipMemoryTypeDevice : hipMemoryTypeHost);
}
hipError_t hipMemcpy(void* to, const void* from, size_t size, hipMemcpyKind) {
    std::memcpy(to, from, size);
    return hipSuccess;
}
}
