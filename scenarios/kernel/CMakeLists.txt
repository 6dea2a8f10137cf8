if(NOT BUILD_TESTING)
  return()
endif()

# Each starts a guest of its own, whose modules call through verbstorm.ko.
file(GLOB files CONFIGURE_DEPENDS *.yaml)
foreach(file IN LISTS files)
  cmake_path(GET file STEM name)
  add_test(NAME scenario/rxe/kernel/${name} COMMAND verbstorm run ${file} --backend rxe --out out/${name})
  set_tests_properties(scenario/rxe/kernel/${name} PROPERTIES LABELS "guest;rxe;rnbd" SKIP_RETURN_CODE 77 TIMEOUT 1500)
endforeach()
