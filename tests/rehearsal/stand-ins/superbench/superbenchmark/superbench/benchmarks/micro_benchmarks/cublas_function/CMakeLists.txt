cmake_minimum_required(VERSION 3.18)
project(cublas_function CUDA)
