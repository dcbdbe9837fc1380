add_library(vmcg_simulator STATIC models.cpp replay.cpp simulation.cpp)
target_link_libraries(vmcg_simulator PUBLIC vmcg_scheduler)
target_compile_options(vmcg_simulator PRIVATE -ffp-contract=off)

add_executable(vmcg-sim main.cpp reports.cpp)
target_link_libraries(vmcg-sim PRIVATE vmcg_simulator)
install(TARGETS vmcg-sim RUNTIME DESTINATION bin)
