# Most of a file's compile time goes into templates that its neighbours instantiate too. So a release build compiles
# each of these folders as one unit, and a name that is local to a file must be unique in its folder.
if(CMAKE_BUILD_TYPE MATCHES "^(Release)?$")
  set(release ON)
endif()
option(TACIT_UNITY "Compile a folder at a time: faster from scratch, slower after an edit" ${release})

# Patterns of folders. Nothing in the first runs for each pixel, weight or feature, so -O1 does for it.
set(TACIT_COLD_FOLDERS "engine/(ops|passes|cuda)|models|objectives|dist|train|methods.*|commands|commands/train|tools/cli|api|python")
set(TACIT_WARM_FOLDERS "kernels/reference|engine|io|data|data/(sources|pairs)|run|weights|evaluate(/store)?|curate|methods/(dense|ladder)|commands/report|benchmarks/cpu")
# These include large libraries, which the rest of their folders should not see.
set(TACIT_LONE_SOURCES io/text_file.cpp evaluate/principal_components.cpp evaluate/matrix.cpp)

# Replaces the sources of those folders, in the list that `variable` names, with a file for each that includes them.
function(tacit_unite target variable)
  set(sources "")
  set(folders "")
  foreach(source IN LISTS ${variable})
    cmake_path(ABSOLUTE_PATH source)
    file(RELATIVE_PATH relative "${PROJECT_SOURCE_DIR}" "${source}")
    cmake_path(GET relative PARENT_PATH folder)
    if(TACIT_UNITY AND folder MATCHES "^(${TACIT_COLD_FOLDERS}|${TACIT_WARM_FOLDERS})$"
       AND NOT relative IN_LIST TACIT_LONE_SOURCES)
      list(APPEND folders ${folder})
      string(APPEND text_of_${folder} "#include \"${relative}\"  // NOLINT(bugprone-suspicious-include)\n")
    else()
      list(APPEND sources "${source}")
    endif()
  endforeach()
  list(REMOVE_DUPLICATES folders)
  foreach(folder IN LISTS folders)
    set(unit "${PROJECT_BINARY_DIR}/unity/${target}/${folder}.unit.cpp")
    file(CONFIGURE OUTPUT "${unit}" CONTENT "${text_of_${folder}}")
    # GCC takes a type from an unnamed namespace of an included file for a header's mistake.
    set_property(SOURCE "${unit}" PROPERTY COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
    if(NOT folder MATCHES "^(${TACIT_WARM_FOLDERS})$")
      set_property(SOURCE "${unit}" APPEND PROPERTY COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)
    endif()
    list(APPEND sources "${unit}")
  endforeach()
  set(${variable} "${sources}" PARENT_SCOPE)
endfunction()
