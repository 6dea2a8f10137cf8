verbstorm_library(verbstorm_input LINK verbstorm_faults yaml-cpp::yaml-cpp ICU::uc)
verbstorm_compile_apart(document_parser.cpp document_writer.cpp)  # libFuzzer has its own build of these.
