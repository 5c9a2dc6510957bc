add_library(roc::rccl SHARED IMPORTED)
set_target_properties(roc::rccl PROPERTIES IMPORTED_LOCATION ${CMAKE_CURRENT_LIST_DIR}/../../librccl.so)
