# What `cmake --install`, CPack and the wheel hold. Every path in it is relative, so the tree can be moved.
include(CMakePackageConfigHelpers)

set_target_properties(tacit PROPERTIES EXPORT_NAME program)
set_target_properties(tacit tacit_library ${TACIT_MODULES} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
if(TACIT_BUNDLE)
  set(dependencies RUNTIME_DEPENDENCY_SET bundled)
  set_target_properties(tacit tacit_library PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/bundled")
  # The old kind of search path also serves the libraries' own libraries.
  target_link_options(tacit PRIVATE LINKER:--disable-new-dtags)
  if(TARGET tacit_hnsw)
    set_target_properties(tacit_hnsw PROPERTIES INSTALL_RPATH "$ORIGIN/bundled")
    target_link_options(tacit_hnsw PRIVATE LINKER:--disable-new-dtags)
  endif()
  target_link_options(tacit_library PRIVATE LINKER:--disable-new-dtags
    INTERFACE "$<INSTALL_INTERFACE:LINKER:-rpath-link=$<INSTALL_PREFIX>/lib/bundled>")
endif()

install(TARGETS tacit tacit_library EXPORT tacit ${dependencies}
  RUNTIME DESTINATION bin LIBRARY DESTINATION lib PUBLIC_HEADER DESTINATION include/tacit)
foreach(module IN LISTS TACIT_MODULES)
  if(module STREQUAL tacit_hnsw)
    install(TARGETS ${module} ${dependencies} LIBRARY DESTINATION lib)
  else()
    install(TARGETS ${module} LIBRARY DESTINATION lib)  # MPI's and NVIDIA's libraries must be the machine's own.
  endif()
endforeach()
install(EXPORT tacit NAMESPACE tacit:: FILE tacitConfig.cmake DESTINATION lib/cmake/tacit)
write_basic_package_version_file("${PROJECT_BINARY_DIR}/tacitConfigVersion.cmake" COMPATIBILITY AnyNewerVersion)
install(FILES "${PROJECT_BINARY_DIR}/tacitConfigVersion.cmake" DESTINATION lib/cmake/tacit)
install(FILES LICENSE DESTINATION share/doc/tacit)
if(NOT SKBUILD)
  install(FILES README.md DESTINATION share/doc/tacit)
  install(DIRECTORY docs examples DESTINATION share/doc/tacit USE_SOURCE_PERMISSIONS)
endif()
if(TACIT_BUNDLE)
  install(RUNTIME_DEPENDENCY_SET bundled DESTINATION lib/bundled
    PRE_EXCLUDE_REGEXES "^ld-linux" "^lib(c|m|dl|rt|pthread|mvec|stdc\\+\\+|gcc_s)\\.so")
  install(SCRIPT cmake/FinishBundle.cmake)
endif()

if(PROJECT_IS_TOP_LEVEL)
  set(CPACK_GENERATOR TGZ)
  set(CPACK_STRIP_FILES ON)
  set(CPACK_PACKAGE_FILE_NAME "tacit-${PROJECT_VERSION}-linux-${CMAKE_SYSTEM_PROCESSOR}")
  include(CPack)
endif()
