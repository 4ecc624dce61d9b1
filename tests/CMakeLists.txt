find_package(GTest REQUIRED)
include(GoogleTest)

# Optimizing a test takes longer than running it, except where it searches by brute force.
set(brute_force_folders partition planner sharding)

# A folder's tests link that folder alone, so a call against the architecture fails to link.
function(pipeplan_tests folder)
  add_executable(${folder}_tests ${ARGN})
  target_link_libraries(${folder}_tests PRIVATE GTest::gtest_main
    -Wl,--whole-archive pipeplan_${folder} -Wl,--no-whole-archive)
  if(NOT folder IN_LIST brute_force_folders)
    target_compile_options(${folder}_tests PRIVATE -O0)
  endif()
  set_target_properties(${folder}_tests PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tests")
  gtest_discover_tests(${folder}_tests WORKING_DIRECTORY "${PROJECT_SOURCE_DIR}" DISCOVERY_TIMEOUT 60)
endfunction()

pipeplan_tests(core core/cluster_test.cpp core/files_test.cpp core/layer_graph_test.cpp
  core/measurements_test.cpp
  core/reading_test.cpp)
pipeplan_tests(model model/families_test.cpp model/hub_test.cpp)
pipeplan_tests(sharding
  sharding/block_search_test.cpp sharding/elimination_test.cpp sharding/mesh_strategy_test.cpp
  sharding/resharding_test.cpp sharding/shard_test.cpp)
pipeplan_tests(cost cost/estimate_test.cpp cost/parallel_test.cpp cost/stage_test.cpp)
if(TARGET pipeplan_runtime)
  pipeplan_tests(runtime runtime/mesh_test.cpp runtime/team_test.cpp)
  target_link_libraries(runtime_tests PRIVATE pipeplan_cost)
endif()
pipeplan_tests(partition
  partition/formats_test.cpp partition/optimum_test.cpp partition/published_test.cpp)
pipeplan_tests(schedule
  schedule/checker_test.cpp schedule/deadlock_test.cpp schedule/orders_test.cpp schedule/rank_map_test.cpp
  schedule/posts_test.cpp)
pipeplan_tests(simulator
  simulator/properties_test.cpp simulator/published_orders_test.cpp simulator/simulator_test.cpp)
pipeplan_tests(planner
  planner/bounds_test.cpp planner/brute_force.cpp planner/duties_test.cpp planner/ideal_test.cpp
  planner/linear_program_test.cpp planner/optimum_test.cpp planner/partitioners_test.cpp
  planner/random_cases.cpp planner/random_plans.cpp planner/search_test.cpp planner/wiring_test.cpp)
pipeplan_tests(launch launch/launch_test.cpp)
pipeplan_tests(store store/safetensors_test.cpp store/token_file_test.cpp)
pipeplan_tests(analysis analysis/validation_test.cpp)
pipeplan_tests(capacity capacity/long_run_test.cpp)
pipeplan_tests(frameworks frameworks/diffusion_pipe_test.cpp frameworks/targets_test.cpp)
pipeplan_tests(configs configs/syntax_test.cpp)
pipeplan_tests(probe probe/probe_test.cpp)
pipeplan_tests(report report/report_test.cpp)
pipeplan_tests(runs runs/fit_test.cpp runs/rows_test.cpp)
pipeplan_tests(cli
  cli/answers_test.cpp cli/bad_input_test.cpp cli/branching_test.cpp cli/calibration_test.cpp
  cli/capacity_test.cpp cli/export_test.cpp cli/from_test.cpp cli/parallelism_test.cpp
  cli/partition_test.cpp cli/plan_file_test.cpp cli/real_cases_test.cpp cli/report_test.cpp
  cli/reports_test.cpp cli/run.cpp cli/schedules_test.cpp cli/searching_test.cpp
  cli/second_search_test.cpp cli/shard_test.cpp)
