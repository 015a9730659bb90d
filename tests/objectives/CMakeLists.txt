tacit_test(objectives_test LIBRARIES tacit_engine_cpu)

# Records whole steps for the comparisons with PyTorch.
add_executable(record_steps record_steps.cpp)
target_link_libraries(record_steps PRIVATE tacit_test_support tacit_engine_cpu tacit_warnings)
