tacit_test(run_test LIBRARIES tacit_methods)
