pipeplan_library(frameworks USES model SOURCES diffusion_pipe.cpp framework.cpp native.cpp)
