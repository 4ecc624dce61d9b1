# Finds LibTorch inside an installed `torch` package, and describes it as the target pipeplan_torch.
# torch's own CMake package is not used: it needs nvcc, and pipeplan has no CUDA source to compile.
set(PIPEPLAN_PYTHON "python3" CACHE STRING "The Python whose torch the executor is built against")

execute_process(
  COMMAND "${PIPEPLAN_PYTHON}" -c
    "import importlib.util as u; print(u.find_spec('torch').submodule_search_locations[0])"
  OUTPUT_VARIABLE torch_folder OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT EXISTS "${torch_folder}/lib/libtorch_cpu.so")
  message(STATUS "No executor: ${PIPEPLAN_PYTHON} has no torch. `make executor` installs it.")
  return()
endif()
file(STRINGS "${torch_folder}/version.py" torch_version REGEX "^__version__")
string(REGEX MATCH "[0-9]+\\.[0-9]+" torch_version "${torch_version}")
if(torch_version VERSION_LESS 2.11)
  message(STATUS "No executor: it needs torch 2.11 or later, and ${PIPEPLAN_PYTHON} has ${torch_version}.")
  return()
endif()

# The package has Gloo's code but not its headers, from which c10d's need only a few names.
find_path(GLOO_HEADERS gloo/algorithm.h HINTS "${torch_folder}/include")
if(NOT GLOO_HEADERS)
  message(STATUS "No executor: Gloo's headers (libgloo-dev) are missing. `make executor` installs them.")
  return()
endif()

add_library(pipeplan_torch INTERFACE)
target_include_directories(pipeplan_torch SYSTEM INTERFACE
  "${torch_folder}/include" "${torch_folder}/include/torch/csrc/api/include" "${GLOO_HEADERS}")
target_compile_definitions(pipeplan_torch INTERFACE USE_DISTRIBUTED USE_C10D_GLOO AT_PER_OPERATOR_HEADERS)
target_link_libraries(pipeplan_torch INTERFACE
  "${torch_folder}/lib/libtorch_cpu.so" "${torch_folder}/lib/libc10.so")

find_package(CUDAToolkit QUIET)
file(GLOB cuda_runtime "${torch_folder}/../nvidia/*/lib/libcudart.so.*")
find_path(NCCL_HEADERS nccl.h HINTS "${torch_folder}/../nvidia/nccl/include")
if(EXISTS "${torch_folder}/lib/libtorch_cuda.so" AND CUDAToolkit_FOUND AND NCCL_HEADERS)
  set(PIPEPLAN_WITH_CUDA ON)
  # The runtime and NCCL must be the ones that torch was built with, which come with it.
  if(NOT cuda_runtime)
    set(cuda_runtime CUDA::cudart)
  endif()
  target_include_directories(pipeplan_torch SYSTEM INTERFACE "${NCCL_HEADERS}" ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(pipeplan_torch INTERFACE USE_C10D_NCCL)
  target_link_libraries(pipeplan_torch INTERFACE
    "${torch_folder}/lib/libtorch_cuda.so" "${torch_folder}/lib/libc10_cuda.so" ${cuda_runtime})
  message(STATUS "Executor: torch ${torch_version}, for CPUs and GPUs")
else()
  message(STATUS "Executor: torch ${torch_version}, for CPUs only (GPUs need the CUDA Toolkit and a CUDA build of torch)")
endif()
