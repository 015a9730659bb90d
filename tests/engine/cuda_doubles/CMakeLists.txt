tacit_layer(tacit_cuda_doubles PUBLIC tacit_emulator PRIVATE fmt::fmt ${CMAKE_DL_LIBS})
target_include_directories(tacit_cuda_doubles SYSTEM PUBLIC
  ${CUDAToolkit_INCLUDE_DIRS} "${CUDNN_INCLUDE_DIR}" "${NCCL_INCLUDE_DIR}")
target_compile_definitions(tacit_cuda_doubles PRIVATE
  TACIT_CUDNN_LIBRARY="${CUDNN_LIBRARY}" TACIT_DRIVER_STUB="${CUDA_cuda_driver_LIBRARY}")

# With TACIT_MODULE_PATH=build/emulated, any program's `--device cuda` runs on the doubles and the emulator.
tacit_cuda_module(tacit_cuda_emulated tacit_kernels_emulated tacit_cuda_doubles)
target_link_options(tacit_cuda_emulated PRIVATE LINKER:-Bsymbolic)  # Even in a process with the real runtime.
set_target_properties(tacit_cuda_emulated PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/emulated")
