# It runs in a lab guest, so ctest does not list it, and it links nothing that a guest lacks.
pkg_check_modules(MODULE_TEST_DRM REQUIRED libdrm)
add_executable(vmcg-module-test arguments_test.cpp driven_test.cpp fence_test.cpp gpu.cpp process_test.cpp)
target_include_directories(vmcg-module-test SYSTEM PRIVATE ${MODULE_TEST_DRM_INCLUDE_DIRS})
target_link_libraries(vmcg-module-test PRIVATE vmcg_common GTest::gtest_main)
