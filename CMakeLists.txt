cmake_minimum_required(VERSION 3.24)
project(vmcg VERSION 0.1.0 LANGUAGES C CXX)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Build type" FORCE)
endif()
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_C_FLAGS_RELEASE "-O2")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_C_STANDARD 11)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

option(VMCG_TESTS "Build the tests" OFF)
option(VMCG_WERROR "Treat compiler warnings as errors" OFF)

add_compile_options(-Wall -Wextra -Wshadow -Wno-missing-field-initializers -fstack-protector-strong
                    $<$<BOOL:${VMCG_WERROR}>:-Werror>)
add_compile_definitions(_GNU_SOURCE VMCG_RELEASE="${PROJECT_VERSION}")
include_directories(${PROJECT_SOURCE_DIR})

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_C_COMPILER_LAUNCHER ${CCACHE})
  set(CMAKE_CXX_COMPILER_LAUNCHER ${CCACHE})
endif()
find_package(PkgConfig REQUIRED)

# The build tree has the layout of an installation, and programs find each other by relative path.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(VMCG_PRIVATE_DIR lib/vmcg)

if(VMCG_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)
endif()

add_subdirectory(common)
add_subdirectory(scheduler)
add_subdirectory(guest-frontend)
add_subdirectory(dom0-mediator)
add_subdirectory(tools)
if(VMCG_TESTS)
  add_subdirectory(tests)
endif()
