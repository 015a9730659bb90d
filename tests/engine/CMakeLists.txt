tacit_test(engine_test)
