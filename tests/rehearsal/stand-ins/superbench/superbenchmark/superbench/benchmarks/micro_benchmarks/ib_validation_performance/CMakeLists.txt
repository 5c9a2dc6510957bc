cmake_minimum_required(VERSION 3.18)
project(ib_validation NONE)

find_program(MPI_RUN mpirun REQUIRED)
find_file(BOOST boost/program_options.hpp REQUIRED)
install(PROGRAMS ib_validation DESTINATION bin)
