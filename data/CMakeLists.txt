pipeplan_library(data)
pipeplan_embed(pipeplan_data gpus.json kernels.json models.json)
