add_executable(tacit_cuda_bench main.cpp timer.cpp workloads.cpp)
set_target_properties(tacit_cuda_bench PROPERTIES OUTPUT_NAME tacit-cuda-bench)
target_link_libraries(tacit_cuda_bench PRIVATE tacit_dist tacit_models tacit_selftest tacit_engine_reference
  fmt::fmt tacit_warnings)
