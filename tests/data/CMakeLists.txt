find_package(JPEG REQUIRED)
find_package(hwy REQUIRED)

tacit_layer(tacit_data_test_support SOURCES plans.cpp PUBLIC tacit_data)
tacit_test(data_test SOURCES band_view_test.cpp loader_test.cpp synthetic_test.cpp
  LIBRARIES tacit_data_test_support tacit_kernels_cpu tacit_kernels_reference JPEG::JPEG hwy::hwy)

if(TACIT_CUDA)
  tacit_test(cuda_views_test SOURCES cuda_views_test.cpp
    LIBRARIES tacit_data_test_support tacit_kernels_cpu tacit_kernels_sanitized)
endif()

# What test_*.py load, to compare with Pillow and torchvision.
add_library(data_probe MODULE probe.cpp)
target_link_libraries(data_probe PRIVATE tacit_data tacit_kernels_cpu tacit_warnings)

# Shows test_pairs.py what the reader of pairs made of its files.
add_executable(copy_pairs copy_pairs.cpp)
target_link_libraries(copy_pairs PRIVATE tacit_data tacit_warnings)
