tacit_test(cuda_backend_test LIBRARIES tacit_engine_cuda tacit_kernels_emulated tacit_cuda_doubles)
add_dependencies(cuda_backend_test tacit_cuda)

# It has its own copy of the one file that it needs, as the whole back end would want all of NVIDIA's libraries.
add_executable(tacit_gpu_profile gpu_profile.cpp "${PROJECT_SOURCE_DIR}/engine/cuda/cudnn_descriptor.cpp")
set_target_properties(tacit_gpu_profile PROPERTIES OUTPUT_NAME tacit-gpu-profile)
target_link_libraries(tacit_gpu_profile PRIVATE tacit_engine_cuda CUDNN::cudnn tacit_warnings)
