add_subdirectory(local/programs)
add_subdirectory(scheduler)
add_subdirectory(unit)
add_subdirectory(xen/module)
