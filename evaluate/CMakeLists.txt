find_package(Eigen3 REQUIRED NO_MODULE)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

tacit_layer(tacit_evaluate FOLDERS store PUBLIC tacit_weights PRIVATE tacit_objectives Eigen3::Eigen)
target_include_directories(tacit_evaluate SYSTEM PRIVATE "${XXHASH_INCLUDE_DIR}")

# Stored features are used only by a build with the same source in the folders that computed them.
set(patterns "")
foreach(folder IN ITEMS kernels engine models io data run weights evaluate)
  foreach(extension IN ITEMS h cuh cpp cu)
    list(APPEND patterns "${PROJECT_SOURCE_DIR}/${folder}/*.${extension}")
  endforeach()
endforeach()
file(GLOB_RECURSE digested CONFIGURE_DEPENDS ${patterns})
list(JOIN digested "\n" lines)
set(digest "${CMAKE_CURRENT_BINARY_DIR}/source_digest")
file(CONFIGURE OUTPUT "${digest}.txt" CONTENT "${lines}\n")
add_custom_command(OUTPUT "${digest}.cpp" DEPENDS ${digested} "${digest}.txt" VERBATIM
  COMMAND "${CMAKE_COMMAND}" "-DSOURCES=${digest}.txt" "-DOUT=${digest}.cpp"
          -P "${PROJECT_SOURCE_DIR}/cmake/SourceDigest.cmake")
target_sources(tacit_evaluate PRIVATE "${digest}.cpp")

# FAISS brings BLAS and LAPACK with it, which only a large graph should have to load.
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_package(faiss QUIET)
if(faiss_FOUND)
  add_library(tacit_hnsw MODULE hnsw/faiss_index.cpp)
  target_include_directories(tacit_hnsw PRIVATE "${PROJECT_BINARY_DIR}/include/tacit_evaluate")
  target_link_libraries(tacit_hnsw PRIVATE faiss OpenMP::OpenMP_CXX tacit_warnings)
  target_link_options(tacit_hnsw PRIVATE LINKER:--no-undefined LINKER:--as-needed)
  target_compile_options(tacit_hnsw PRIVATE -O3)  # It vectorises the products.
endif()
