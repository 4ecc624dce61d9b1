pipeplan_library(cli USES analysis frameworks probe report SOURCES commands.cpp flags.cpp listings.cpp parser.cpp)
target_link_libraries(pipeplan_cli PRIVATE CLI11::CLI11)

add_executable(pipeplan main.cpp)
target_link_libraries(pipeplan PRIVATE pipeplan_cli)
