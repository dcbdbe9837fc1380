add_subdirectory(scheduler)
add_subdirectory(unit)
