tacit_layer(tacit_engine FOLDERS ops passes PUBLIC tacit_kernels fmt::fmt PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
