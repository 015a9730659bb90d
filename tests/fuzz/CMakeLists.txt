# The seeded run of test_fuzz.py. tools/fuzz builds the same parsers for libFuzzer.
tacit_layer(tacit_fuzz_parsers SOURCES parsers.cpp PUBLIC tacit_weights)
add_executable(mutate_inputs mutate_inputs.cpp)
target_link_libraries(mutate_inputs PRIVATE tacit_fuzz_parsers tacit_warnings)
