pipeplan_library(planner USES simulator cost SOURCES
  any_schedule.cpp bounds.cpp closest.cpp cut_search.cpp layouts.cpp partitioners.cpp pins.cpp placement.cpp orders.cpp
  predict.cpp problem.cpp search.cpp stage_table.cpp)
