pipeplan_library(schedule USES core SOURCES deadlock.cpp generators.cpp lowering.cpp rank_map.cpp)
