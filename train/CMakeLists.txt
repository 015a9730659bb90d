tacit_layer(tacit_train PUBLIC tacit_evaluate)
