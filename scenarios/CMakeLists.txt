add_subdirectory(defects)
