tacit_layer(tacit_kernels FOLDERS ops)
