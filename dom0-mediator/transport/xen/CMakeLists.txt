find_package(spdlog REQUIRED)
pkg_check_modules(XEN_HOST REQUIRED IMPORTED_TARGET xencontrol xenstore xengnttab)
pkg_check_modules(XEN_EVTCHN REQUIRED IMPORTED_TARGET xenevtchn)
pkg_check_modules(XEN_XLUTIL REQUIRED IMPORTED_TARGET xlutil)

add_library(vmcg_xl_config STATIC xl_config.cpp)
target_link_libraries(vmcg_xl_config PUBLIC vmcg_common PRIVATE PkgConfig::XEN_XLUTIL)

# All of Xen that a worker links.
add_library(vmcg_xen_doorbell STATIC event_channel.cpp)
target_link_libraries(vmcg_xen_doorbell PUBLIC vmcg_common PRIVATE PkgConfig::XEN_EVTCHN)

add_library(vmcg_xen_transport STATIC backend.cpp device_nodes.cpp grants.cpp hypervisor.cpp xen_transport.cpp
                                      xenstore.cpp)
target_link_libraries(vmcg_xen_transport PUBLIC vmcg_common
                      PRIVATE vmcg_xl_config vmcg_xen_doorbell spdlog::spdlog PkgConfig::XEN_HOST)
