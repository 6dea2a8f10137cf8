# Each symbol takes the version that the real library gives it. dlvsym then finds it, and a program built for
# an older ABI, with other structs, does not.
set(versions "")
foreach(library IN LISTS rdma_LINK_LIBRARIES)
  execute_process(COMMAND ${CMAKE_NM} --dynamic --defined-only ${library} OUTPUT_VARIABLE symbols
                  COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCHALL " (_?ibv|rdma)_[a-z0-9_]+@@[A-Z_]+_[0-9.]+" symbols "${symbols}")
  foreach(symbol IN LISTS symbols)
    string(REGEX MATCH " (.*)@@(.*)" _ "${symbol}")
    list(APPEND versions ${CMAKE_MATCH_2})
    string(APPEND in_${CMAKE_MATCH_2} " ${CMAKE_MATCH_1};")
  endforeach()
endforeach()
list(REMOVE_DUPLICATES versions)
set(script "")
foreach(version IN LISTS versions)
  string(APPEND script "${version} {${in_${version}} };\n")
endforeach()
# The bench's own C++ stays out of the program's namespace, but for the fixture's.
string(APPEND script "VERBSTORM_PRIVATE { global: _ZN9verbstorm10Simulation[0-9][a-z]*; _ZN9verbstorm10Simulation1[0-9][a-z]*;"
       " _ZN9verbstorm10Simulation[CD]*; local: _Z*; __wrap_*; };\n")
file(CONFIGURE OUTPUT versions.map CONTENT "${script}")

add_library(verbstorm_preloaded OBJECT bare_frames.cpp dlopen.cpp listening.cpp session.cpp signals.cpp start.cpp)
verbstorm_defaults(verbstorm_preloaded)
target_link_libraries(verbstorm_preloaded PUBLIC verbstorm_interpose verbstorm_exec_shared)
verbstorm_compile_apart(signals.cpp)
set_source_files_properties(dlopen.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS "-O2;-fno-sanitize=all")

function(preload_library name source)
  add_library(${name} MODULE ${source})
  verbstorm_defaults(${name})
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/verbstorm)
  # A lookup through its handle has to reach the rest of rdma-core, though it calls none of that itself.
  target_link_libraries(${name} PRIVATE verbstorm_preloaded ${ARGN}
                        -Wl,--push-state,--no-as-needed ${rdma_LINK_LIBRARIES} -Wl,--pop-state)
  target_link_options(${name} PRIVATE LINKER:--undefined=ibv_open_device,--undefined=poll,--undefined=epoll_ctl,--as-needed
                      LINKER:--wrap=__cxa_atexit LINKER:--version-script=${CMAKE_CURRENT_BINARY_DIR}/versions.map)
endfunction()

preload_library(verbstorm-preload addrinfo.cpp)
# For a program that is linked with libverbstorm-testing. It takes longer to load.
preload_library(verbstorm-preload-testing shared_rig.cpp verbstorm_fixture)
