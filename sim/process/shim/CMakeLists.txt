# It runs before libc has started and in programs with any sanitizer or none, so the compiler must add no calls.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(verbstorm-sim MODULE ${sources})
set_target_properties(verbstorm-sim PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/verbstorm
                      CXX_VISIBILITY_PRESET hidden LINK_OPTIONS "")
target_include_directories(verbstorm-sim PRIVATE ${PROJECT_SOURCE_DIR})
target_compile_options(verbstorm-sim PRIVATE -O2 -fno-sanitize=all -fno-exceptions -fno-stack-protector
                       -fno-builtin -fcf-protection=none -ftls-model=initial-exec -U_GLIBCXX_ASSERTIONS)
target_link_options(verbstorm-sim PRIVATE
                    LINKER:-z,initfirst,-z,now,--as-needed,--no-undefined,-Bsymbolic-functions,-soname,libverbstorm-sim.so)
