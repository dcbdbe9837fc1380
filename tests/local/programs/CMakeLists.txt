# test_programs.py runs it, so ctest does not list it.
pkg_check_modules(GL_TEST REQUIRED IMPORTED_TARGET egl glesv2 gbm)
set(glload ${PROJECT_SOURCE_DIR}/tools/benchmarks/glload)
add_executable(vmcg-gl-test canvas.cpp main.cpp ${glload}/display.cpp ${glload}/gl.cpp)
target_link_libraries(vmcg-gl-test PRIVATE PkgConfig::GL_TEST)
