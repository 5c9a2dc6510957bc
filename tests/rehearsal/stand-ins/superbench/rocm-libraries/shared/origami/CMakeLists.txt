add_library(origami INTERFACE)
