# Every subfolder is compiled, so a new method needs no line here.
file(GLOB folders CONFIGURE_DEPENDS RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" *)
list(FILTER folders EXCLUDE REGEX "\\.")
tacit_layer(tacit_methods FOLDERS ${folders} PUBLIC tacit_train tacit_objectives)
