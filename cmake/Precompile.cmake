# File by file, parsing the standard library is a third of the time, so they share it precompiled.
# clang-tidy reads each file without it, and so notices a missing include.
file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/standard_headers.cpp" CONTENT "")
add_library(tacit_standard_headers OBJECT "${PROJECT_BINARY_DIR}/standard_headers.cpp")
set_target_properties(tacit_standard_headers PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
target_precompile_headers(tacit_standard_headers PRIVATE
  <algorithm> <array> <charconv> <chrono> <cmath> <condition_variable> <deque> <filesystem> <fstream> <functional> <map>
  <memory> <mutex> <numeric> <optional> <set> <span> <sstream> <string> <thread> <unordered_map> <variant> <vector>)

foreach(layer IN ITEMS kernels_reference engine engine_reference engine_cuda models objectives dist io data run
                       weights evaluate curate train methods commands selftest cli test_support cuda_doubles)
  if(TARGET tacit_${layer})
    target_precompile_headers(tacit_${layer} REUSE_FROM tacit_standard_headers)
    target_compile_options(tacit_${layer} PRIVATE -Wno-error=invalid-pch $<$<CXX_COMPILER_ID:GNU>:-fpch-preprocess>)
  endif()
endforeach()
