# Compiler and linker settings for every target.

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()

set(VERBSTORM_SANITIZER "" CACHE STRING "asan (with UBSan), tsan, or empty")
option(VERBSTORM_SANITIZE_ALL "Instrument the whole bench, not only what judges the stack" OFF)
option(VERBSTORM_COVERAGE "Count the lines of rtrs/ that are reached, for ci/coverage" OFF)
option(VERBSTORM_WERROR "Treat warnings as errors, as the project's own CI does" OFF)

# Most of a file's cost is the templates that its neighbours instantiate too, so a target's files are compiled a
# few at a time. Their private names must therefore differ.
set(CMAKE_UNITY_BUILD ON CACHE BOOL "Compile several files at a time")
set(CMAKE_UNITY_BUILD_BATCH_SIZE 10)

# Findings name source lines and walk frame pointers, and assertions stay on, in every build.
set(CMAKE_CXX_FLAGS_RELEASE "-O2")
add_compile_options(-g1 -fPIC -fno-omit-frame-pointer -fno-semantic-interposition
                    -ffile-prefix-map=${PROJECT_SOURCE_DIR}/=
                    -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-missing-field-initializers
                    $<$<COMPILE_LANGUAGE:CXX>:-Wnon-virtual-dtor>
                    $<$<BOOL:${VERBSTORM_WERROR}>:-Werror>)

if(VERBSTORM_SANITIZER STREQUAL "asan")
  set(sanitize -fsanitize=address,undefined -fno-sanitize-recover=all -fno-sanitize=vptr -D_GLIBCXX_ASSERTIONS)
elseif(VERBSTORM_SANITIZER STREQUAL "tsan")
  set(sanitize -fsanitize=thread)
elseif(VERBSTORM_SANITIZER)
  message(FATAL_ERROR "VERBSTORM_SANITIZER must be asan, tsan or empty")
endif()
add_link_options(${sanitize})

find_program(CCACHE ccache)
if(CCACHE)
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_BASEDIR=${PROJECT_SOURCE_DIR} CCACHE_NOHASHDIR=1
      CCACHE_SLOPPINESS=pch_defines,time_macros,include_file_mtime,include_file_ctime ${CCACHE})
endif()
find_program(MOLD mold)
if(MOLD)
  add_link_options(-fuse-ld=mold)
endif()
