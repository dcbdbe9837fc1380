# It runs in guests too, so it links nothing that a guest with Mesa lacks.
pkg_check_modules(GLLOAD_GL REQUIRED IMPORTED_TARGET egl glesv2 gbm)
add_executable(vmcg-glload control.cpp display.cpp fill.cpp frame_loop.cpp gl.cpp main.cpp options.cpp scene.cpp)
target_link_libraries(vmcg-glload PRIVATE PkgConfig::GLLOAD_GL)
install(TARGETS vmcg-glload RUNTIME DESTINATION bin)
