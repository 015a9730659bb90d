find_package(CLI11 REQUIRED)

file(GLOB commands CONFIGURE_DEPENDS *.cpp)
list(FILTER commands EXCLUDE REGEX "/main\\.cpp$")
tacit_layer(tacit_cli SOURCES ${commands} PUBLIC tacit_commands
  PRIVATE tacit_selftest tacit_engine_reference)

add_executable(tacit main.cpp)
target_link_libraries(tacit PRIVATE tacit_cli CLI11::CLI11 tacit_warnings)
target_compile_definitions(tacit PRIVATE TACIT_VERSION="${PROJECT_VERSION}")
target_compile_options(tacit PRIVATE -O0)  # It only parses flags, and CLI11 is slow to optimise.

# The program with the modules that it loads.
add_custom_target(tacit_program)
add_dependencies(tacit_program tacit ${TACIT_MODULES})
