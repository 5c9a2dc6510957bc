include(ExternalProject)

function(therock_subproject_fetch name)
    ExternalProject_Add(${name}
        SOURCE_DIR ${CMAKE_CURRENT_BINARY_DIR}/source
        CONFIGURE_COMMAND "" BUILD_COMMAND "" INSTALL_COMMAND ""
        ${ARGN}
    )
endfunction()
