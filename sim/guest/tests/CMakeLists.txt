verbstorm_tests(host_test SOURCES host_test.cpp LINK verbstorm_guest)

set(inside ${CMAKE_CURRENT_SOURCE_DIR}/inside_test.sh $<TARGET_FILE:verbstorm>)
foreach(backend rxe siw)
  verbstorm_guest_test(NAME host.rping.${backend} LABELS ${backend} COMMAND ${inside} rping ${backend})
endforeach()
verbstorm_guest_test(NAME host.machine COMMAND ${inside} machine)
verbstorm_guest_test(NAME host.device COMMAND ${inside} device)

# These start guests of their own.
file(STRINGS vm_test.sh cases REGEX "^case_")
foreach(case IN LISTS cases)
  string(REGEX REPLACE "^case_([a-z0-9_]+).*" "\\1" case "${case}")
  add_test(NAME host.vm.${case} COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/vm_test.sh $<TARGET_FILE:verbstorm> ${case})
  set_tests_properties(host.vm.${case} PROPERTIES LABELS "guest;vm" SKIP_RETURN_CODE 77 TIMEOUT 600)
endforeach()
