if(NOT __AOTRITON_INCLUDED)
  set(__AOTRITON_VER "0.14b")
  set(__AOTRITON_MANYLINUX_LIST
      "manylinux_2_28"  # "rocm0.1", in quotes (as upstream's comments have them)
      "manylinux_2_34"
      "manylinux_2_34"
      )
  set(__AOTRITON_ROCM_LIST
      "rocm0.1"
      "rocm@HIP_VERSION@"
      "rocm99.0"
      )
  set(__AOTRITON_SHA256_LIST
      "@RUNTIME_SHA256@"
      "@RUNTIME_SHA256@"
      "0000000000000000000000000000000000000000000000000000000000000000"  # not published yet
      )
  set(__AOTRITON_IMAGE_LIST
      "amd-gfx942"
      "amd-gfx120x"
     )
  set(__AOTRITON_IMAGE_SHA256_LIST
     "0000000000000000000000000000000000000000000000000000000000000000" # never fetched
     "@IMAGE_SHA256@"
     )
  if(USE_ASAN)
    set(__AOTRITON_BUILD_VARIANTS "+asan")
    set(__AOTRITON_IMAGE_LIST "amd-gfx942")
  endif()
  set(__AOTRITON_BASE_URL "$ENV{PYTORCH_AOTRITON_BASE_URL}")
  if(NOT __AOTRITON_BASE_URL)
    set(__AOTRITON_BASE_URL "https://github.com/ROCm/aotriton/releases/download/")
  endif()
  set(__AOTRITON_Z "gz")

  if(NOT DEFINED ENV{AOTRITON_INSTALLED_PREFIX})
    message(FATAL_ERROR "this would download AOTriton")
  endif()
  set(prefix $ENV{AOTRITON_INSTALLED_PREFIX})
  file(COPY ${prefix}/lib/libaotriton_v2.so ${prefix}/lib/aotriton.images DESTINATION ${PROJECT_SOURCE_DIR}/torch/lib)
endif()
