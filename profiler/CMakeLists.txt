pipeplan_library(profiler USES runtime SOURCES layers.cpp links.cpp)
