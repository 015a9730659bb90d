file(GLOB sources CONFIGURE_DEPENDS *.cpp)
tacit_test(cuda_kernels_test SOURCES ${sources} LIBRARIES tacit_kernels_sanitized tacit_kernels_reference)
