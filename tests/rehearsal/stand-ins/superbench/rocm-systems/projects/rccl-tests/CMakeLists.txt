cmake_minimum_required(VERSION 3.16)
project(rccl-tests CXX)

if(NOT USE_MPI)
    message(FATAL_ERROR "SuperBench starts these with mpirun")
endif()
find_package(hip REQUIRED)
find_package(RCCL CONFIG REQUIRED)
find_library(MPI mpi REQUIRED)

add_executable(all_reduce_perf src/all_reduce.cpp)
target_compile_options(all_reduce_perf PRIVATE -nogpuinc -nogpulib)
target_link_libraries(all_reduce_perf PRIVATE roc::rccl hip::device ${MPI})
install(TARGETS all_reduce_perf)
