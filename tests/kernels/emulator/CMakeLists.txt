find_package(Boost REQUIRED COMPONENTS context)
tacit_layer(tacit_emulator PUBLIC tacit_kernels PRIVATE Boost::context Threads::Threads)
# The kernels' headers, without the library that nvcc builds.
target_include_directories(tacit_emulator PUBLIC "${PROJECT_BINARY_DIR}/include/tacit_kernels_cuda")
target_compile_options(tacit_emulator INTERFACE -Wno-unknown-pragmas)

# Each of these libraries stands in for tacit_kernels_cuda: the same sources, built by the host compiler.
file(GLOB kernel_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/kernels/cuda/*.cu")
set_source_files_properties(${kernel_sources} PROPERTIES LANGUAGE CXX)
foreach(target IN ITEMS tacit_kernels_emulated tacit_kernels_sanitized)
  add_library(${target} STATIC ${kernel_sources})
  target_link_libraries(${target} PRIVATE tacit_warnings PUBLIC tacit_emulator)
  target_compile_options(${target} PRIVATE "SHELL:-include tests/kernels/emulator/device.h" -fno-strict-aliasing)
endforeach()

set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
target_compile_options(tacit_kernels_sanitized PRIVATE -O1 -g1 ${sanitizers})
target_link_options(tacit_kernels_sanitized INTERFACE ${sanitizers})
set_target_properties(tacit_kernels_sanitized PROPERTIES EXPORT_COMPILE_COMMANDS OFF)  # Lint each source once.
