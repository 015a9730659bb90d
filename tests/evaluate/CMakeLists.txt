tacit_test(evaluate_test LIBRARIES tacit_evaluate)
add_dependencies(evaluate_test tacit_program)  # For the module with FAISS.
