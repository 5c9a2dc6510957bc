cmake_minimum_required(VERSION 3.25)
project(THEROCK NONE)
include(cmake/therock_subproject.cmake)

option(THEROCK_ENABLE_ALL "" ON)
option(THEROCK_ENABLE_HIP_RUNTIME "" ${THEROCK_ENABLE_ALL})
option(THEROCK_ENABLE_DC_TOOLS "" ${THEROCK_ENABLE_ALL})
if(NOT THEROCK_AMDGPU_TARGETS OR NOT THEROCK_AMDGPU_DIST_BUNDLE_NAME)
    message(FATAL_ERROR "no targets, or no name for them")
endif()
execute_process(COMMAND python3 -c "import CppHeaderParser" COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND patchelf OUTPUT_FILE ${CMAKE_BINARY_DIR}/patchelf.txt COMMAND_ERROR_IS_FATAL ANY)

add_subdirectory(third-party/grpc)
add_subdirectory(third-party/notes)
add_subdirectory(third-party/prebuilt)

file(WRITE ${CMAKE_BINARY_DIR}/targets.txt "${THEROCK_AMDGPU_TARGETS}")
install(
    FILES compiler/amd-llvm/state.txt ${CMAKE_BINARY_DIR}/patchelf.txt ${CMAKE_BINARY_DIR}/targets.txt
    DESTINATION share/therock COMPONENT rocm
)
