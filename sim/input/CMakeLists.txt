verbstorm_library(verbstorm_input LINK verbstorm_faults yaml-cpp::yaml-cpp ICU::uc nlohmann_json::nlohmann_json)
verbstorm_compile_apart(codec.cpp document_parser.cpp document_writer.cpp)  # libFuzzer has its own build of these.
