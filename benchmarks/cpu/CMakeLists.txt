find_package(benchmark QUIET)
if(NOT benchmark_FOUND)
  message(STATUS "Google Benchmark is missing, so cpu_benchmark is left out")
  return()
endif()

# Highway includes cpu_peak.cpp once for each instruction set, so it cannot share a unit with the rest.
tacit_layer(tacit_benchmark_peak SOURCES cpu_peak.cpp PRIVATE tacit_kernels_cpu tacit_highway)

file(GLOB benchmark_sources CONFIGURE_DEPENDS *.cpp)
list(REMOVE_ITEM benchmark_sources "${CMAKE_CURRENT_SOURCE_DIR}/cpu_peak.cpp")
tacit_unite(cpu_benchmark benchmark_sources)
add_executable(cpu_benchmark ${benchmark_sources})
target_link_libraries(cpu_benchmark PRIVATE tacit_benchmark_peak tacit_engine_cpu benchmark::benchmark tacit_warnings)
