pipeplan_library(cli USES capacity configs probe report runs SOURCES capacity_command.cpp
  command_table.cpp completions.cpp contenders.cpp export_command.cpp report_command.cpp
  flags.cpp job_flags.cpp kept_inputs.cpp listings.cpp parser.cpp partition_command.cpp
  plan_command.cpp plan_job.cpp predict_command.cpp probe_command.cpp profile_command.cpp
  run_command.cpp search_watch.cpp shard_command.cpp validate_command.cpp)
target_link_libraries(pipeplan_cli PRIVATE CLI11::CLI11)

add_executable(pipeplan main.cpp)
target_link_libraries(pipeplan PRIVATE pipeplan_cli)
