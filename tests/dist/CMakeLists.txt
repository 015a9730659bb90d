tacit_test(dist_test LIBRARIES tacit_dist)
