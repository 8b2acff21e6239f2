# Defines supple::llvm, the static LLVM libraries that the kernel builder needs.
# Set LLVM_CONFIG to choose an installation.
set(SUPPLE_LLVM_MINIMUM 19)

function(supple_accept_llvm result program)
  execute_process(COMMAND "${program}" --version OUTPUT_VARIABLE version ERROR_QUIET)
  execute_process(COMMAND "${program}" --includedir OUTPUT_VARIABLE headers
                  OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  # llvm-config also comes without the headers, in another package.
  if(version VERSION_LESS SUPPLE_LLVM_MINIMUM OR NOT EXISTS "${headers}/llvm/IR/IRBuilder.h")
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()

find_program(LLVM_CONFIG NAMES llvm-config-22 llvm-config-21 llvm-config-20 llvm-config-19 llvm-config
             VALIDATOR supple_accept_llvm)
if(NOT LLVM_CONFIG OR NOT EXISTS "${LLVM_CONFIG}")
  message(FATAL_ERROR "Supple needs LLVM ${SUPPLE_LLVM_MINIMUM} or later. On Debian or Ubuntu, run:\n"
                      "    sudo apt-get install llvm-19-dev\n")
endif()

function(supple_ask_llvm variable)
  execute_process(COMMAND "${LLVM_CONFIG}" ${ARGN} OUTPUT_VARIABLE answer
                  OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  separate_arguments(answer UNIX_COMMAND "${answer}")
  set(${variable} "${answer}" PARENT_SCOPE)
endfunction()

supple_ask_llvm(llvm_headers --includedir)
supple_ask_llvm(llvm_libraries --link-static --libfiles x86codegen aarch64codegen nvptxcodegen scalaropts)

# Not `llvm-config --system-libs`, which names z3 and libxml2 although nothing here uses them.
find_package(ZLIB REQUIRED)
find_library(ZSTD_LIBRARY zstd REQUIRED)

add_library(supple::llvm INTERFACE IMPORTED)
target_include_directories(supple::llvm SYSTEM INTERFACE ${llvm_headers})
target_link_libraries(supple::llvm INTERFACE ${llvm_libraries} ZLIB::ZLIB ${ZSTD_LIBRARY} ${CMAKE_DL_LIBS})
