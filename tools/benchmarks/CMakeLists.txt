# Used from the build tree only, by tools/bench and tools/piglit.
add_library(vmcg-peer-socket MODULE peer_socket.cpp)
set_target_properties(vmcg-peer-socket PROPERTIES
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${VMCG_PRIVATE_DIR})

add_subdirectory(glload)
add_subdirectory(clload)
