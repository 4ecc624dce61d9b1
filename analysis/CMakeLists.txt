pipeplan_library(analysis USES planner SOURCES
  answer.cpp comparisons.cpp plausibility.cpp reasons.cpp remedies.cpp request.cpp
  request_flags.cpp resolve_job.cpp trials.cpp)
