find_package(fmt REQUIRED GLOBAL)

add_library(vmcg_common STATIC fd.cpp settings.cpp unix_socket.cpp)
target_link_libraries(vmcg_common PUBLIC fmt::fmt)
