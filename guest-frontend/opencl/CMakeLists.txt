add_library(vmcg_opencl_includes STATIC includes.cpp macros.cpp)

add_library(vmcg-opencl MODULE buffer.cpp context.cpp dispatch.cpp event.cpp image.cpp kernel.cpp link.cpp map.cpp
                               memory.cpp platform.cpp program.cpp session.cpp)
target_link_libraries(vmcg-opencl PRIVATE vmcg_local_connection vmcg_opencl_includes)
# Its thread and its fork handlers outlive a loader that closes it.
target_link_options(vmcg-opencl PRIVATE LINKER:-z,defs LINKER:-z,nodelete
                    LINKER:--version-script,${CMAKE_CURRENT_SOURCE_DIR}/../local/exports.map)
set_target_properties(vmcg-opencl PROPERTIES CXX_VISIBILITY_PRESET hidden
                      LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${VMCG_PRIVATE_DIR})
install(TARGETS vmcg-opencl DESTINATION ${VMCG_PRIVATE_DIR})

# Loaders look only in /etc, whatever the prefix, so this is for guests alone. `vmcg run` needs none.
if(VMCG_GUEST)
  install(CODE "file(WRITE \"\$ENV{DESTDIR}/etc/OpenCL/vendors/vmcg.icd\"
                     \"\${CMAKE_INSTALL_PREFIX}/${VMCG_PRIVATE_DIR}/libvmcg-opencl.so\\n\")")
endif()
