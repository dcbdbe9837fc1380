add_executable(unit_tests includes_test.cpp mediator_test.cpp ring_test.cpp worker_test.cpp xl_config_test.cpp)
target_link_libraries(unit_tests PRIVATE vmcg_mediator vmcg_worker_core vmcg_guest_core vmcg_xl_config
                      vmcg_opencl_includes GTest::gtest_main)
gtest_discover_tests(unit_tests)
