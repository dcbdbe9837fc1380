# Only tools/bench and tools/check need it, and they install CLBlast.
pkg_check_modules(CLBLAST QUIET IMPORTED_TARGET clblast)
if(CLBLAST_FOUND)
  add_executable(vmcg-clload main.cpp workloads.cpp ../glload/control.cpp)
  target_link_libraries(vmcg-clload PRIVATE PkgConfig::CLBLAST OpenCL)
endif()
