find_package(Threads REQUIRED)
tacit_layer(tacit_dist SOURCES cores.cpp socket.cpp shared_memory.cpp together.cpp watchdog.cpp world.cpp PUBLIC tacit_engine Threads::Threads)

set(MPI_CXX_SKIP_MPICXX ON)
find_package(MPI COMPONENTS CXX)
if(MPI_FOUND)
  tacit_layer(tacit_mpi MODULE SOURCES mpi.cpp PRIVATE tacit_engine MPI::MPI_CXX)
endif()
