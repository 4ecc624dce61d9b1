#pragma once

#include <map>

#include "core/descriptor.h"
#include "launch/messages.h"

namespace pipeplan {

// What the command line says about the other nodes.
struct NodeFlags {
  std::optional<int> node;
  std::optional<std::string> rendezvous;  // HOST or HOST:PORT
};

using Environment = std::map<std::string, std::string>;
Environment process_environment();

// How many launchers torchrun or srun has started, if one of them started this process.
std::optional<int> launcher_count(const Environment& environment);

// Where this process stands in a job of `ranks` ranks on `nodes` nodes. There is a launcher for
// each node, or under torchrun or srun perhaps one for each rank.
Meeting find_meeting(const NodeFlags& flags, const Environment& environment, int nodes, int ranks);

// On loopback for a job on one node. If the meeting has no port, it is given a free one.
Descriptor listen_for(Meeting& meeting);

// This machine's address on its route to the meeting, and the meeting's own.
struct RouteEnds {
  std::string near;
  std::string far;
};
RouteEnds route_to(const Meeting& meeting);

std::string launcher_name(const Meeting& meeting, int launcher);

}  // namespace pipeplan
