find_package(CLI11 REQUIRED GLOBAL)
find_package(nlohmann_json REQUIRED GLOBAL)
find_package(spdlog REQUIRED GLOBAL)
pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET libsystemd)
pkg_check_modules(DRM REQUIRED IMPORTED_TARGET libdrm)
pkg_check_modules(VIRGL REQUIRED IMPORTED_TARGET virglrenderer)
pkg_check_modules(OPENCL REQUIRED IMPORTED_TARGET OpenCL)

add_subdirectory(transport/xen)

add_library(vmcg_local_doorbell STATIC transport/local/local_doorbell.cpp)
target_link_libraries(vmcg_local_doorbell PUBLIC vmcg_common)

add_library(vmcg_mediator STATIC
            control/commands.cpp control/reports.cpp control/server.cpp
            daemon/compute_probe.cpp daemon/device.cpp daemon/domain.cpp daemon/event_loop.cpp daemon/hardware.cpp
            daemon/mediator.cpp daemon/rasterisers.cpp daemon/store.cpp daemon/worker_process.cpp
            meters/cpu_meter.cpp meters/fdinfo.cpp
            transport/local/local_transport.cpp)
target_link_libraries(vmcg_mediator PUBLIC vmcg_common vmcg_scheduler spdlog::spdlog
                      PRIVATE vmcg_local_doorbell nlohmann_json::nlohmann_json PkgConfig::SYSTEMD PkgConfig::DRM)

add_executable(vmcgd daemon/main.cpp)
target_link_libraries(vmcgd PRIVATE vmcg_xen_transport vmcg_mediator CLI11::CLI11)
set_target_properties(vmcgd PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/sbin)
install(TARGETS vmcgd DESTINATION sbin)

# The parts of a worker that need no device.
add_library(vmcg_worker_core STATIC worker/crew.cpp worker/lease_holder.cpp worker/port.cpp worker/queue.cpp
                                    engines/render/command_block.cpp engines/render/pacer.cpp engines/render/stream_state.cpp)
target_link_libraries(vmcg_worker_core PUBLIC vmcg_common vmcg_scheduler)

add_executable(vmcg-worker worker/main.cpp engines/render/render_engine.cpp engines/render/renderer.cpp
               engines/compute/client.cpp engines/compute/compute_engine.cpp engines/compute/host.cpp
               engines/compute/job.cpp engines/compute/memory.cpp engines/compute/program.cpp)
target_link_libraries(vmcg-worker PRIVATE vmcg_worker_core vmcg_local_doorbell vmcg_xen_doorbell PkgConfig::VIRGL
                      PkgConfig::OPENCL)
set_target_properties(vmcg-worker PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/${VMCG_PRIVATE_DIR})
install(TARGETS vmcg-worker DESTINATION ${VMCG_PRIVATE_DIR})
