#include "core/cluster_spec.h"

#include <fmt/core.h>

#include "core/gpu_catalog.h"
#include "core/quantity.h"

namespace pipeplan {
namespace {

// Assumed, not fitted: without peer access each byte crosses the bus twice, and a pinned copy
// loses a fifth of the slot's rate to packet headers.
constexpr double through_host_efficiency = 0.5;
constexpr double pinned_copy_efficiency = 0.8;

Link fitted_link(const char* medium, Bandwidth raw) {
  const JsonView fit = fitted_constants().at("links").at(medium);
  return {raw * fit.at("efficiency").number(), fit.at("latency_s").duration()};
}

// What all the cards of a node have in common.
struct NodeHardware {
  Bandwidth slot{1e30};
  Bandwidth nvlink{1e30};
  Bandwidth nic{1e30};
  int lanes = 16;
  bool peer_access = true;
  bool is_server = true;

  explicit NodeHardware(const NodeSpec& node) {
    static const GpuSpec unknown{.pcie_generation = 4, .pcie_lanes = 16};
    const GpuSpec* first = find_gpu(node.gpus.front().type, node.gpus.front().memory);
    for (const GpuEntry& entry : node.gpus) {
      const GpuSpec* found = find_gpu(entry.type, entry.memory);
      const GpuSpec& card = found != nullptr ? *found : unknown;
      // A desktop processor has 16 lanes for all its graphics slots.
      const bool shares_lanes = card.is_geforce && node.gpus.size() > 1;
      const int card_lanes =
          node.pcie_lanes.value_or(shares_lanes ? std::min(card.pcie_lanes, 8) : card.pcie_lanes);
      const double lane_gbps =
          std::ldexp(15.75 / 16, node.pcie_generation.value_or(card.pcie_generation) - 3);
      lanes = std::min(lanes, card_lanes);
      slot = std::min(slot, gigabytes_per_second(lane_gbps * card_lanes));
      nvlink = std::min(nvlink, found == first ? card.nvlink : Bandwidth{});
      nic = std::min(nic, card.network);
      peer_access = peer_access && card.peer_access && found == first;
      is_server = is_server && card.is_datacenter;
    }
    // A link carries 25 GB/s each way, but 50 on the cards that have 900 in all.
    const double link_gbps = nvlink >= gigabytes_per_second(900) ? 50 : 25;
    if (node.nvlinks) nvlink = gigabytes_per_second(link_gbps * *node.nvlinks);
  }

  Link link() const {
    if (nvlink > Bandwidth{}) return fitted_link("nvlink", nvlink);
    Link pcie = fitted_link("pcie", slot);
    if (!peer_access) pcie.bandwidth = slot * through_host_efficiency;
    return pcie;
  }

  std::string link_name() const {
    if (nvlink > Bandwidth{}) return "NVLink";
    return fmt::format("PCIe x{}{}", lanes, peer_access ? "" : " through the host");
  }

  Bandwidth network() const {
    if (nic > Bandwidth{}) return nic;
    return gigabytes_per_second(is_server ? 100.0 / 8 : 10.0 / 8);
  }
};

Link filled(const LinkSpec& given, const Link& fallback) {
  return {given.bandwidth.value_or(fallback.bandwidth), given.latency.value_or(fallback.latency),
          given.measured};
}

LinkSpec spec_of(const Link& link) { return {link.bandwidth, link.latency, link.measured}; }

Gpu resolve_gpu(const GpuEntry& entry, int node, bool has_profile) {
  const GpuSpec* card = find_gpu(entry.type, entry.memory);
  if (card == nullptr && !(has_profile && entry.memory)) {
    throw InputError(entry.place, "unknown GPU " + quote(entry.type),
                     suggest_gpu(entry.type) +
                         ". Any other card needs its memory, as in mycard:24GiB, and a --profile");
  }
  const Bytes memory = entry.memory ? *entry.memory : card->memory;
  if (memory == Bytes{}) {
    throw InputError(entry.place, quote(entry.type) + " has no memory",
                     "give a size, as in cpu:300MiB or rtx3090:20GiB");
  }
  return {card != nullptr ? card->name : canonical_gpu_type(entry.type), memory, entry.reserve,
          node};
}

std::string describe(const Link& link) {
  return format_bandwidth(link.bandwidth) + ", " + format_duration(link.latency);
}

bool has_gap(const LinkSpec& link) { return !link.bandwidth || !link.latency; }

}  // namespace

Cluster resolve_cluster(const ClusterSpec& spec, bool has_profile) {
  Cluster cluster;
  Bandwidth slowest_nic{1e30};
  for (const NodeSpec& node : spec.nodes) {
    for (const GpuEntry& entry : node.gpus) {
      cluster.gpus.push_back(
          resolve_gpu(entry, static_cast<int>(cluster.nodes.size()), has_profile));
    }
    const NodeHardware hardware(node);
    const int count = static_cast<int>(node.gpus.size());
    const bool is_reference_server = hardware.nic > Bandwidth{} && !spec.network.bandwidth;
    const Bytes usual_host_memory = hardware.is_server ? gibibytes(128) * count : gibibytes(64);
    cluster.nodes.push_back(
        {.host = node.host,
         .link = filled(node.link, hardware.link()),
         .host_link = node.host_link.value_or(hardware.slot * pinned_copy_efficiency),
         .host_memory = node.host_memory.value_or(usual_host_memory),
         .nics = node.nics.value_or(is_reference_server ? count : 1)});
    slowest_nic = std::min(slowest_nic, hardware.network());
  }
  cluster.network = filled(spec.network, fitted_link("network", slowest_nic));
  return cluster;
}

ClusterSpec spec_of(const Cluster& cluster) {
  ClusterSpec spec{.network = spec_of(cluster.network)};
  for (const Node& node : cluster.nodes) {
    spec.nodes.push_back({.host = node.host,
                          .link = spec_of(node.link),
                          .host_link = node.host_link,
                          .host_memory = node.host_memory,
                          .nics = node.nics});
  }
  for (const Gpu& gpu : cluster.gpus) {
    spec.nodes[gpu.node].gpus.push_back({gpu.type, gpu.memory, gpu.reserve});
  }
  return spec;
}

std::vector<std::string> cluster_assumptions(const ClusterSpec& spec, const Cluster& cluster,
                                             bool uses_host_memory) {
  const bool has_unlike_nodes = spec.nodes.size() > 1 && cluster.types().size() > 1;
  std::vector<std::string> phrases;
  const auto assume = [&](const std::string& phrase) {
    if (std::ranges::count(phrases, phrase) == 0) phrases.push_back(phrase);
  };
  for (std::size_t i = 0; i < spec.nodes.size(); ++i) {
    const NodeSpec& given = spec.nodes[i];
    const Node& node = cluster.nodes[i];
    for (const GpuEntry& entry : given.gpus) {
      if (leaves_size_open(entry.type)) {
        assume(quote(entry.type) + " is the " + find_gpu(entry.type, entry.memory)->name);
      }
    }
    if (given.gpus.size() > 1 && has_gap(given.link)) {
      const std::string name = given.link.bandwidth ? "GPU link" : NodeHardware(given).link_name();
      const std::string among =
          has_unlike_nodes
              ? " on nodes with the " + printable(resolve_gpu(given.gpus.front(), 0, true).type)
              : "";
      assume(fmt::format("{}{} ({})", name, among, describe(node.link)));
    }
    if (uses_host_memory && !given.host_memory) {
      assume(format_bytes(node.host_memory) + " of host memory");
    }
    if (uses_host_memory && !given.host_link) {
      assume("host copies at " + format_bandwidth(node.host_link));
    }
    if (spec.nodes.size() > 1 && !given.nics) assume(counted(node.nics, "NIC") + " a node");
  }
  if (spec.nodes.size() > 1 && has_gap(spec.network)) {
    assume(fmt::format("network ({})", describe(cluster.network)));
  }
  return phrases;
}

}  // namespace pipeplan
