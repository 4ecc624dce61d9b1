pipeplan_library(simulator USES schedule SOURCES engine.cpp ledger.cpp)
