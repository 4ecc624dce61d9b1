pipeplan_library(report USES launch SOURCES
  layout.cpp memory_bar.cpp tables.cpp text_report.cpp training_report.cpp validation_report.cpp)
