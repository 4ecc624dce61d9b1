pipeplan_library(core USES data SOURCES
  calibration.cpp cluster.cpp cluster_file.cpp cluster_spec.cpp constants.cpp csv.cpp
  encoding.cpp files.cpp gpu_catalog.cpp gpu_list.cpp host_range.cpp job.cpp json_source.cpp json_view.cpp
  layer_graph.cpp layer_table.cpp measurements.cpp memory_choice.cpp numeral.cpp plan.cpp
  plan_reader.cpp plan_writer.cpp quantity.cpp staged_file.cpp stored.cpp table.cpp
  text.cpp validation.cpp)
target_link_libraries(pipeplan_core PUBLIC fmt::fmt nlohmann_json::nlohmann_json)
target_compile_definitions(pipeplan_core PUBLIC PIPEPLAN_VERSION="${PROJECT_VERSION}")
