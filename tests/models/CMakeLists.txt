tacit_test(models_test)
