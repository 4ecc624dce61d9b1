#pragma once

#include "core/cluster.h"
#include "core/names.h"

namespace pipeplan {

enum class ScriptKind { slurm, torchrun };

inline const Names<ScriptKind>& names_of(ScriptKind /*tag*/) {
  static const Names<ScriptKind> names{{ScriptKind::slurm, "slurm"},
                                       {ScriptKind::torchrun, "torchrun"}};
  return names;
}

// A shell script that runs `command` from `folder`, once on each of these nodes of the cluster.
std::string launch_script(ScriptKind kind, const Cluster& cluster, const std::vector<int>& nodes,
                          const std::string& folder, const std::vector<std::string>& command);

}  // namespace pipeplan
