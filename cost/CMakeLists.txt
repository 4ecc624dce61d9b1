pipeplan_library(cost USES model SOURCES
  block_swap.cpp estimate.cpp kernel_time.cpp liveness.cpp measured.cpp stage.cpp state.cpp table_profile.cpp)
