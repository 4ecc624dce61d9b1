#include "analysis/plausibility.h"

#include <fmt/core.h>

#include <set>

#include "core/gpu_catalog.h"
#include "core/quantity.h"

namespace pipeplan {
namespace {

// "--reserve 1.5" is not meant as bytes. Layer tables are exempt, since textbook cases are tiny.
void require_unit(Bytes size, const std::string& place) {
  if (size > Bytes{} && size < mebibytes(1)) {
    throw InputError(place, fmt::format("{} is too small to be meant", format_bytes(size)),
                     "give the size a unit, as in 1.5GiB or 600MiB");
  }
}

void check_sizes(const Question& question) {
  for (std::size_t i = 0; i < question.cluster.gpus.size(); ++i) {
    const Gpu& gpu = question.cluster.gpus[i];
    if (question.model.config && gpu.type != cpu_type) {
      require_unit(gpu.memory, fmt::format("the memory of GPU {}", i));
      require_unit(gpu.reserve, "--reserve");
      require_unit(question.cluster.nodes[gpu.node].host_memory, "--host-memory");
    }
    if (gpu.reserve > gpu.memory) {
      throw InputError("--reserve",
                       fmt::format("{} is more than the {} of GPU {}", format_bytes(gpu.reserve),
                                   format_bytes(gpu.memory), i),
                       "give what other programs hold there, as nvidia-smi shows it");
    }
  }
}

void check_rates(const Question& question) {
  const auto is_large = [](const LayerRow& row) { return row.output >= mebibytes(1); };
  if (!question.model.config && std::ranges::none_of(question.model.table, is_large)) return;
  const auto require_real = [](Bandwidth rate, const std::string& place) {
    if (rate.bytes_per_second >= least_real_rate.bytes_per_second) return;
    throw InputError(
        place, fmt::format("{:g} bytes a second is too slow to be meant", rate.bytes_per_second),
        "give the rate a unit, as in 12GB/s or 100Gb/s");
  };
  const Cluster& cluster = question.cluster;
  if (cluster.nodes.size() > 1) require_real(cluster.network.bandwidth, "the network");
  for (std::size_t i = 0; i < cluster.nodes.size(); ++i) {
    require_real(cluster.nodes[i].link.bandwidth, fmt::format("the link of node {}", i));
    require_real(cluster.nodes[i].host_link, fmt::format("the host_link of node {}", i));
  }
}

void warn_of_oversized_cards(const Cluster& cluster, std::vector<std::string>& warnings) {
  std::set<std::string> named;
  for (const Gpu& gpu : cluster.gpus) {
    const GpuSpec* card = find_gpu(gpu.type);
    if (card == nullptr || gpu.type == cpu_type || gpu.memory <= card->memory) continue;
    if (!named.insert(gpu.type).second) continue;
    warnings.push_back(
        fmt::format("{} is more than the {} that a program can use on the {}; leave the size out "
                    "unless the card is modified",
                    format_bytes(gpu.memory), format_bytes(card->memory), gpu.type));
  }
}

// A row whose type is mistyped would otherwise give way to the row for every type.
void warn_of_unused_rows(const Question& question, std::vector<std::string>& warnings) {
  std::set<std::string> unused;
  for (const LayerRow& row : question.model.table) unused.insert(row.gpu);
  if (unused.erase("") == 0) return;
  for (const std::string& type : question.cluster.types()) unused.erase(type);
  for (const std::string& type : unused) {
    warnings.push_back("the table's rows for " + quote(type) + " match none of the GPUs");
  }
}

void warn_of_totals(const LayerTable& table, std::vector<std::string>& warnings) {
  for (const LayerRow& row : table) {
    const std::string name = lowercase(row.name);
    if (name == "total" || name == "totals" || name == "sum") {
      warnings.push_back("the row " + quote(row.name) +
                         " is taken as a layer; remove it if it is a sum");
      return;
    }
  }
}

}  // namespace

void check_plausible(const Request& request, Resolved& resolved) {
  const Question& question = resolved.question;
  check_sizes(question);
  check_rates(question);
  warn_of_oversized_cards(question.cluster, resolved.warnings);
  warn_of_unused_rows(question, resolved.warnings);
  warn_of_totals(question.model.table, resolved.warnings);
  if (request.cluster.network && question.cluster.nodes.size() == 1) {
    resolved.warnings.emplace_back(
        "--network has no effect on one node; see --link and --gpus-per-node");
  }
}

}  // namespace pipeplan
