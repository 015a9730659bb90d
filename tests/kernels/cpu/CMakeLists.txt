tacit_test(cpu_test LIBRARIES tacit_engine_cpu tacit_highway)

# Again, with oneDNN held to AVX2, where its bf16 operands go through fp32 copies.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  add_test(NAME cpu_test_onednn_avx2 COMMAND cpu_test [onednn])
  set_tests_properties(cpu_test_onednn_avx2 PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)
endif()
# Three threads must not spin on fewer cores.
get_directory_property(tests TESTS)
set_property(TEST ${tests} APPEND PROPERTY ENVIRONMENT OMP_WAIT_POLICY=passive)
