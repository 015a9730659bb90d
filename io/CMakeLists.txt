find_package(nlohmann_json REQUIRED GLOBAL)
find_package(wxWidgets 3.2 REQUIRED COMPONENTS base)  # It decodes text, and has no graphics.
find_package(ZLIB REQUIRED)
find_path(MINIZIP_INCLUDE_DIR minizip/unzip.h REQUIRED)
find_library(MINIZIP_LIBRARY minizip REQUIRED)
find_path(MD_INCLUDE_DIR sha2.h REQUIRED)  # libmd
find_library(MD_LIBRARY md REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY utf8proc REQUIRED)
find_path(CURL_INCLUDE_DIR curl/curl.h REQUIRED)  # The library itself is loaded on demand.

tacit_layer(tacit_io PUBLIC tacit_engine nlohmann_json::nlohmann_json
  PRIVATE ${wxWidgets_LIBRARIES} ZLIB::ZLIB "${MINIZIP_LIBRARY}" "${MD_LIBRARY}" "${UTF8PROC_LIBRARY}" ${CMAKE_DL_LIBS})
target_include_directories(tacit_io SYSTEM PRIVATE
  "${MINIZIP_INCLUDE_DIR}" "${MD_INCLUDE_DIR}" "${UTF8PROC_INCLUDE_DIR}" "${CURL_INCLUDE_DIR}"
  ${wxWidgets_INCLUDE_DIRS})
target_compile_definitions(tacit_io PRIVATE ${wxWidgets_DEFINITIONS})
target_link_directories(tacit_io PUBLIC ${wxWidgets_LIBRARY_DIRS})
