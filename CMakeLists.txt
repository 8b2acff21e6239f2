cmake_minimum_required(VERSION 3.25)
project(supple VERSION 0.1.0 LANGUAGES CXX)

option(SUPPLE_BUILD_PYTHON "Build the Python extension" OFF)
option(SUPPLE_BUILD_TESTS "Build the C++ tests" OFF)
option(SUPPLE_WERROR "Treat warnings as errors" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

list(APPEND CMAKE_MODULE_PATH "${PROJECT_SOURCE_DIR}/cmake")
find_package(SuppleLLVM REQUIRED)
find_package(fmt REQUIRED)
find_package(Threads REQUIRED)
find_program(FLATC flatc REQUIRED)

add_library(supple_options INTERFACE)
target_include_directories(supple_options INTERFACE src)
target_include_directories(supple_options SYSTEM INTERFACE "${PROJECT_BINARY_DIR}/generated")
target_compile_definitions(supple_options INTERFACE SUPPLE_VERSION="${PROJECT_VERSION}")
target_compile_options(supple_options INTERFACE -Wall -Wextra $<$<BOOL:${SUPPLE_WERROR}>:-Werror>
                       # These are reported inside GCC 12's standard library.
                       $<$<CXX_COMPILER_ID:GNU>:-Wno-restrict -Wno-maybe-uninitialized>
                       $<$<CXX_COMPILER_ID:Clang>:-Wno-deprecated-declarations>)
# Hiding LLVM's symbols lets it live beside Triton's, JAX's and Numba's copies.
target_link_options(supple_options INTERFACE LINKER:--gc-sections LINKER:--exclude-libs,ALL)
target_link_libraries(supple_options INTERFACE fmt::fmt Threads::Threads)

function(supple_sources variable)
  list(TRANSFORM ARGN REPLACE "(.+)" "${PROJECT_SOURCE_DIR}/\\1/*.cpp")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${ARGN})
  set(${variable} ${sources} PARENT_SCOPE)
endfunction()

add_custom_command(
  OUTPUT generated/module_generated.h
  COMMAND ${FLATC} --cpp --gen-object-api --scoped-enums -o generated "${PROJECT_SOURCE_DIR}/src/runtime/module.fbs"
  DEPENDS src/runtime/module.fbs)

# The runtime holds no compiler and no LLVM.
supple_sources(runtime_sources src/base src/runtime)
add_library(supple_runtime STATIC ${runtime_sources} generated/module_generated.h)
target_link_libraries(supple_runtime PUBLIC supple_options)
# Its routines must give the same bits at every vector width, and never see a trap.
target_compile_options(supple_runtime PRIVATE -fopenmp-simd -ffp-contract=off -fno-trapping-math)

supple_sources(compiler_sources src/size src/graph src/ops src/frontend src/passes src/schedule
               src/kernel src/codegen src/cpu src/cuda src/driver src/recorder)
add_library(supple_compiler STATIC ${compiler_sources})
target_link_libraries(supple_compiler PUBLIC supple_runtime PRIVATE supple::llvm)

supple_sources(cli_sources src/cli)
add_executable(supple ${cli_sources})
target_link_libraries(supple PRIVATE supple_compiler ZLIB::ZLIB)
if(SKBUILD)
  install(TARGETS supple DESTINATION "${SKBUILD_SCRIPTS_DIR}")
else()
  install(TARGETS supple)
endif()

if(SUPPLE_BUILD_PYTHON)
  find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
  execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir OUTPUT_VARIABLE nanobind_ROOT
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
  find_package(nanobind CONFIG REQUIRED)
  supple_sources(python_sources src/python)
  nanobind_add_module(_core NB_STATIC NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${python_sources})
  target_link_libraries(_core PRIVATE supple_compiler)
  install(TARGETS _core DESTINATION supple)
  if(NOT SKBUILD)
    # A development build is used in place, with python/ on the path.
    set_target_properties(_core PROPERTIES LIBRARY_OUTPUT_DIRECTORY "${PROJECT_SOURCE_DIR}/python/supple")
    # torch.compile finds its back end through the entry point that pip would install.
    file(STRINGS pyproject.toml backend_entry REGEX "^supple = ")
    string(REPLACE "\"" "" backend_entry "${backend_entry}")
    set(metadata "${PROJECT_SOURCE_DIR}/python/supple.dist-info")
    file(WRITE "${metadata}/METADATA" "Metadata-Version: 2.1\nName: supple\nVersion: ${PROJECT_VERSION}\n")
    file(WRITE "${metadata}/entry_points.txt" "[torch_dynamo_backends]\n${backend_entry}\n")
  endif()
endif()

if(SUPPLE_BUILD_TESTS)
  find_package(GTest REQUIRED)
  supple_sources(test_sources tests/cpp)
  add_executable(supple_tests ${test_sources})
  target_link_libraries(supple_tests PRIVATE supple_compiler GTest::gtest_main)

  # One library under the three names that the runtime opens.
  supple_sources(emulator_sources tests/cuda_emulator)
  add_library(cuda_emulator MODULE ${emulator_sources})
  set_target_properties(cuda_emulator PROPERTIES CXX_VISIBILITY_PRESET default
                                                 LIBRARY_OUTPUT_DIRECTORY emulator)
  foreach(name libcuda.so.1 libcublasLt.so.13 libcudnn.so.9)
    add_custom_command(TARGET cuda_emulator POST_BUILD COMMAND ${CMAKE_COMMAND} -E create_symlink
                       $<TARGET_FILE_NAME:cuda_emulator> emulator/${name})
  endforeach()
endif()
