file(GLOB files CONFIGURE_DEPENDS *.yaml)
foreach(file IN LISTS files)
  cmake_path(GET file STEM name)
  verbstorm_guest_test(NAME scenario/rxe/kernel/${name} LABELS rxe rnbd
                       COMMAND verbstorm run ${file} --backend rxe --out out/rxe)
endforeach()
