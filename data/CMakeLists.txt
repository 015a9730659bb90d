find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(TIFF REQUIRED)
find_package(ZLIB REQUIRED)
find_path(WEBP_INCLUDE_DIR webp/decode.h REQUIRED)
find_library(WEBP_LIBRARY webp REQUIRED)

tacit_layer(tacit_data FOLDERS codecs sources pairs pairs/synthetic
  PUBLIC tacit_io
  PRIVATE tacit_kernels_cpu JPEG::JPEG PNG::PNG TIFF::TIFF ZLIB::ZLIB "${WEBP_LIBRARY}" Threads::Threads)
target_include_directories(tacit_data SYSTEM PRIVATE "${WEBP_INCLUDE_DIR}")
