cmake_minimum_required(VERSION 3.18)
project(gpu_copy CXX)

# With CUDA it would take cuda_common.cmake.
include(../rocm_common.cmake)
find_package(hip REQUIRED)
find_file(NUMA numa.h REQUIRED)
execute_process(COMMAND hipify-perl -o gpu_copy.cpp gpu_copy.cu WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})

add_executable(gpu_copy gpu_copy.cpp)
target_compile_options(gpu_copy PRIVATE -nogpuinc -nogpulib)
target_link_libraries(gpu_copy hip::device)
install(TARGETS gpu_copy RUNTIME DESTINATION bin)
