find_package(GIF 5.1 REQUIRED)
find_package(JPEG REQUIRED)
find_package(PNG REQUIRED)
find_package(TIFF REQUIRED)
find_package(ZLIB REQUIRED)
find_path(WEBP_INCLUDE_DIR webp/decode.h REQUIRED)
find_library(WEBP_LIBRARY webp REQUIRED)
find_path(AVIF_INCLUDE_DIR avif/avif.h REQUIRED)  # These two libraries are loaded on demand.
find_path(HEIF_INCLUDE_DIR libheif/heif.h REQUIRED)

tacit_layer(tacit_data FOLDERS codecs sources pairs pairs/synthetic
  PUBLIC tacit_io
  PRIVATE tacit_kernels_cpu GIF::GIF JPEG::JPEG PNG::PNG TIFF::TIFF ZLIB::ZLIB "${WEBP_LIBRARY}" Threads::Threads
    ${CMAKE_DL_LIBS})
target_include_directories(tacit_data SYSTEM PRIVATE "${AVIF_INCLUDE_DIR}" "${HEIF_INCLUDE_DIR}" "${WEBP_INCLUDE_DIR}")
