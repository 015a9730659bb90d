find_package(yaml-cpp REQUIRED)
find_package(ZLIB REQUIRED)
if(TARGET yaml-cpp::yaml-cpp)
  set(yaml yaml-cpp::yaml-cpp)
else()
  set(yaml yaml-cpp)
endif()

tacit_layer(tacit_run PUBLIC tacit_data tacit_dist tacit_models
  PRIVATE tacit_engine_cpu tacit_engine_reference ${yaml} ZLIB::ZLIB)
