pipeplan_library(report USES core SOURCES layout.cpp memory_bar.cpp tables.cpp text_report.cpp)
