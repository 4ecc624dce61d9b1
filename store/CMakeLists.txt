pipeplan_library(store USES launch SOURCES
  identity.cpp model_folder.cpp pair_file.cpp run_folder.cpp safetensors.cpp
  safetensors_header.cpp token_file.cpp)
