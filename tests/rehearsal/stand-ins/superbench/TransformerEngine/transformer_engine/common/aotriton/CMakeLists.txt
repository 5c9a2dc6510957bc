cmake_minimum_required(VERSION 3.21)

set(__AOTRITON_VER "0.11.2b")
set(__AOTRITON_IMAGE_LIST
    "amd-gfx942"
    "amd-gfx950"
)
set(__AOTRITON_IMAGE_SHA256_LIST
    "@GFX942_SHA256@" # for "MI300"
    "@GFX950_SHA256@"
)
set(__AOTRITON_BASE_URL "https://github.com/ROCm/aotriton/releases/download/")

get_git_commit(${TE}/3rdparty/aotriton AOTRITON_SHA)
if(NOT AOTRITON_SHA MATCHES "^[0-9a-f]+$")
    message(FATAL_ERROR "AOTriton needs to know its commit")
endif()
execute_process(
    COMMAND sh -c "python3 -m pip install --dry-run --ignore-installed -r 3rdparty/aotriton/requirements.txt"
    COMMAND_ERROR_IS_FATAL ANY
)

foreach(arch $ENV{NVTE_ROCM_ARCH})
    set(file aotriton-${__AOTRITON_VER}-images-amd-${arch}.tar.gz)
    file(DOWNLOAD ${__AOTRITON_BASE_URL}${__AOTRITON_VER}/${file} /tmp/${file})
    file(ARCHIVE_EXTRACT INPUT /tmp/${file} DESTINATION /tmp)
    file(COPY /tmp/aotriton/lib DESTINATION transformer_engine)
endforeach()
