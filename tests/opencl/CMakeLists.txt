# It needs a device, so tests/local and tests/xen run it, and it links nothing that a guest lacks.
add_executable(vmcg-opencl-test event_test.cpp memory_test.cpp process_test.cpp program_test.cpp)
target_link_libraries(vmcg-opencl-test PRIVATE OpenCL GTest::gtest_main)
target_compile_options(vmcg-opencl-test PRIVATE -O0)  # OpenCL's C++ header takes long to optimise.
