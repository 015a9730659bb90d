find_package(Python 3.10 REQUIRED COMPONENTS Interpreter Development.Module)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind CONFIG REQUIRED)

# The binding only passes calls on, and is slow to optimise.
file(GLOB bindings CONFIGURE_DEPENDS *.cpp)
file(GLOB headers CONFIGURE_DEPENDS *.h)
tacit_link_files("${PROJECT_BINARY_DIR}/include/tacit_python/python" ${bindings} ${headers})
tacit_unite(_core bindings)
nanobind_add_module(_core NOMINSIZE NB_SUPPRESS_WARNINGS ${bindings})
target_include_directories(_core PRIVATE "${PROJECT_BINARY_DIR}/include/tacit_python")
target_link_libraries(_core PRIVATE tacit::tacit tacit_warnings)
target_compile_options(_core PRIVATE -O1)
target_compile_options(nanobind-static PRIVATE -O1)
set_target_properties(nanobind-static PROPERTIES EXPORT_COMPILE_COMMANDS OFF)

# With PYTHONPATH=build/python, the package works where it is built.
set(package "${CMAKE_CURRENT_BINARY_DIR}/tacit")
file(GLOB sources CONFIGURE_DEPENDS tacit/*.py tacit/*.pyi tacit/py.typed)
tacit_link_files("${package}" ${sources} "${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${package}" INSTALL_RPATH "$ORIGIN/lib")
if(SKBUILD)
  install(TARGETS _core LIBRARY DESTINATION .)
endif()
