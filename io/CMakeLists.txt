find_package(Iconv REQUIRED)
find_package(nlohmann_json REQUIRED GLOBAL)
find_package(ZLIB REQUIRED)
find_path(MINIZIP_INCLUDE_DIR minizip/unzip.h REQUIRED)
find_library(MINIZIP_LIBRARY minizip REQUIRED)

tacit_layer(tacit_io PUBLIC tacit_engine nlohmann_json::nlohmann_json
  PRIVATE Iconv::Iconv ZLIB::ZLIB "${MINIZIP_LIBRARY}")
target_include_directories(tacit_io SYSTEM PRIVATE "${MINIZIP_INCLUDE_DIR}")
