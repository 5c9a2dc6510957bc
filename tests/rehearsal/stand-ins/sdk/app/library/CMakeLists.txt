cmake_minimum_required(VERSION 3.21)
project(scale CXX)
find_package(hip REQUIRED)

file(WRITE ${CMAKE_BINARY_DIR}/note.txt "${NOTE}")
add_library(scale SHARED scale.cpp)
target_link_libraries(scale PRIVATE hip::device)
install(TARGETS scale)
install(FILES ${CMAKE_BINARY_DIR}/note.txt DESTINATION share/scale)
