find_package(fmt REQUIRED)

add_library(vmcg_scheduler STATIC anticipation.cpp bill.cpp books.cpp credit_pool.cpp dispatcher.cpp line.cpp
                                  policy.cpp scheduler.cpp shares.cpp trace.cpp)
target_link_libraries(vmcg_scheduler PUBLIC fmt::fmt)
# Fused multiply-add rounds differently, and a trace must replay on any machine.
target_compile_options(vmcg_scheduler PRIVATE -ffp-contract=off)

add_subdirectory(sim)
