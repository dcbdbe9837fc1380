pkg_check_modules(LIBDRM REQUIRED libdrm)

add_library(vmcg_guest_core STATIC core/compute.c core/queue.c core/render.c core/stream.c)

# For libraries that are loaded into other people's programs, which may bring another C++ library or fmt.
add_library(vmcg_local_connection STATIC local/connection.cpp ../common/fd.cpp ../common/unix_socket.cpp)
target_link_libraries(vmcg_local_connection PUBLIC vmcg_guest_core fmt::fmt-header-only)
target_link_options(vmcg_local_connection INTERFACE -static-libstdc++ -static-libgcc LINKER:--exclude-libs,ALL)

add_library(vmcg-local MODULE local/arena.cpp local/bypass.c local/drm_device.cpp local/interpose_libc.c
                              local/interpose_libdrm.c local/polling.cpp local/process.cpp)
target_include_directories(vmcg-local SYSTEM PRIVATE ${LIBDRM_INCLUDE_DIRS})
target_link_libraries(vmcg-local PRIVATE vmcg_local_connection)
target_link_options(vmcg-local PRIVATE LINKER:-z,defs LINKER:--version-script,${CMAKE_CURRENT_SOURCE_DIR}/local/exports.map)
set_target_properties(vmcg-local PROPERTIES C_VISIBILITY_PRESET hidden CXX_VISIBILITY_PRESET hidden
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${VMCG_PRIVATE_DIR})
install(TARGETS vmcg-local DESTINATION ${VMCG_PRIVATE_DIR})

add_subdirectory(opencl)
