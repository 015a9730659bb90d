find_package(Eigen3 REQUIRED NO_MODULE)

tacit_layer(tacit_evaluate PUBLIC tacit_weights PRIVATE tacit_objectives Eigen3::Eigen)
