add_subdirectory(defects)

set(profiles strict)
if(NOT VERBSTORM_SANITIZER)
  add_subdirectory(kernel)
  list(APPEND profiles rxe siw)
  set(backends rxe siw)
endif()

if(NOT BUILD_TESTING)
  return()
endif()

# Each file is a test on each profile of the simulator and on each real backend, unless it says why not.
file(GLOB files CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */*.yaml)
list(FILTER files EXCLUDE REGEX "^(defects|kernel)/")
foreach(file IN LISTS files)
  set(path ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${path})
  string(REGEX REPLACE "\\.yaml$" "" name ${file})
  file(STRINGS ${path} skips REGEX "^  (sim|rxe|siw)[a-z-]*: ")

  foreach(profile IN LISTS profiles)
    if(NOT skips MATCHES "  sim(-${profile})?: ")
      add_test(NAME scenario/sim-${profile}/${name}
               COMMAND verbstorm run ${path} --profile ${profile} --out out/sim-${profile})
      set_tests_properties(scenario/sim-${profile}/${name} PROPERTIES LABELS sim TIMEOUT 120)
    endif()
  endforeach()

  foreach(backend IN LISTS backends)
    if(NOT skips MATCHES "  ${backend}: ")
      verbstorm_guest_test(NAME scenario/${backend}/${name} LABELS ${backend}
                           COMMAND verbstorm run ${path} --backend ${backend} --out out/${backend})
    endif()
  endforeach()
endforeach()

add_test(NAME scenario/sweep
         COMMAND verbstorm sweep ${CMAKE_CURRENT_SOURCE_DIR}/multipath/two-path-life.yaml --out out/sweep)
set_tests_properties(scenario/sweep PROPERTIES LABELS sim TIMEOUT 900
                     PASS_REGULAR_EXPRESSION "swept [0-9][0-9][0-9]+ faults: every one fired, 0 findings\n.*passed, 0 failed"
                     FAIL_REGULAR_EXPRESSION "visits only;ERROR")
