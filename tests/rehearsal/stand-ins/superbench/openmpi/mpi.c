const char *mpi_origin(void) { return "Open MPI"; }
