#pragma once

#include <optional>
#include <string>
#include <vector>

#include "core/cluster.h"

// A cluster as the user described it, with gaps that defaults will fill.
namespace pipeplan {

struct LinkSpec {
  std::optional<Bandwidth> bandwidth;
  std::optional<Duration> latency;
  LinkTimes measured;
};

struct GpuEntry {
  std::string type;  // As typed.
  std::optional<Bytes> memory;
  Bytes reserve;
  std::string place;
};

struct NodeSpec {
  std::vector<GpuEntry> gpus;
  std::string host;
  LinkSpec link;
  std::optional<Bandwidth> host_link;
  std::optional<Bytes> host_memory;
  std::optional<int> nics;
  // These sharpen the defaults for links that are not given.
  std::optional<int> pcie_generation;
  std::optional<int> pcie_lanes;
  std::optional<int> nvlinks;  // Between any two of its GPUs.
};

inline constexpr int most_pcie_generation = 8;
inline constexpr int most_pcie_lanes = 32;
inline constexpr int most_nvlinks = 1024;

struct ClusterSpec {
  std::vector<NodeSpec> nodes;
  LinkSpec network;
};

// Fills the gaps from the catalog. Types outside it are allowed only with a profile.
Cluster resolve_cluster(const ClusterSpec& spec, bool has_profile);

// The reverse: a description that has no gaps.
ClusterSpec spec_of(const Cluster& cluster);

// What `resolve_cluster` assumed and a plan could depend on, a phrase each.
std::vector<std::string> cluster_assumptions(const ClusterSpec& spec, const Cluster& cluster,
                                             bool uses_host_memory);

}  // namespace pipeplan
