pipeplan_library(schedule USES core SOURCES generators.cpp lowering.cpp)
