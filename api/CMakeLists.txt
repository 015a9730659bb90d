# libtacit.so: the whole engine behind the headers of tacit/, whose names are all that it exports.
file(GLOB headers CONFIGURE_DEPENDS tacit/*.h)
list(APPEND headers "${PROJECT_SOURCE_DIR}/engine/error.h")
set(public_root "${PROJECT_BINARY_DIR}/include/tacit_public")
tacit_link_files("${public_root}/tacit" ${headers})

tacit_layer(tacit_api PRIVATE tacit_commands tacit_kernels_cpu)
target_include_directories(tacit_api PRIVATE "${public_root}")
target_compile_definitions(tacit_api PRIVATE TACIT_BUILDING_LIBRARY TACIT_VERSION="${PROJECT_VERSION}")

add_library(tacit_library SHARED $<TARGET_OBJECTS:tacit_api>)
add_library(tacit::tacit ALIAS tacit_library)
set(exports "${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
set_target_properties(tacit_api PROPERTIES CXX_VISIBILITY_PRESET hidden)
set_target_properties(tacit_library PROPERTIES
  OUTPUT_NAME tacit EXPORT_NAME tacit PUBLIC_HEADER "${headers}" LINKER_LANGUAGE CXX LINK_DEPENDS "${exports}")
target_link_libraries(tacit_library PRIVATE tacit_api)
target_link_options(tacit_library PRIVATE LINKER:--no-undefined "LINKER:--version-script=${exports}")
target_include_directories(tacit_library INTERFACE $<BUILD_INTERFACE:${public_root}> $<INSTALL_INTERFACE:include>)
target_compile_features(tacit_library INTERFACE cxx_std_20)
if(TACIT_MODULES)
  add_dependencies(tacit_library ${TACIT_MODULES})
endif()
