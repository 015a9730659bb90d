tacit_layer(tacit_curate PUBLIC tacit_evaluate)
target_compile_options(tacit_curate PRIVATE -fno-math-errno)  # Square roots can then be vectorised.
