tacit_test(api_test SOURCES api_test.cpp own_method_test.cpp LIBRARIES tacit::tacit)
if(TACIT_CUDA)
  target_sources(api_test PRIVATE lent_gpu_test.cpp)
  target_include_directories(api_test SYSTEM PRIVATE ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(api_test PRIVATE ${CMAKE_DL_LIBS})
  target_compile_definitions(api_test PRIVATE TACIT_EMULATED_MODULE="$<TARGET_FILE:tacit_cuda_emulated>")
  add_dependencies(api_test tacit_cuda_emulated)
  set_tests_properties(api_test PROPERTIES ENVIRONMENT "TACIT_MODULE_PATH=${PROJECT_BINARY_DIR}/emulated")
endif()

# Run by test_examples.py, and under ThreadSanitizer by tools/check-threads.
add_executable(two_threads two_threads.cpp)
target_link_libraries(two_threads PRIVATE tacit::tacit Threads::Threads tacit_warnings)
