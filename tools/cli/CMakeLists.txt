add_executable(vmcg client.cpp main.cpp run.cpp show.cpp)
target_link_libraries(vmcg PRIVATE vmcg_common vmcg_xl_config CLI11::CLI11 nlohmann_json::nlohmann_json)
install(TARGETS vmcg DESTINATION bin)
