#include "report/memory_bar.h"

#include <fmt/core.h>

#include "core/quantity.h"
#include "report/layout.h"

namespace pipeplan {
namespace {

// In the order of MemoryKind: capitals for what stays, small letters for the rest.
char letter_of(MemoryKind kind) {
  return std::string_view("WTAGMOSawlbcs").at(static_cast<std::size_t>(kind));
}

}  // namespace

std::string memory_bar(const DevicePrediction& device, Bytes scale, int width) {
  const auto cells = [&](Bytes size) {
    const double share = std::max(size, Bytes{}).real() / std::max(scale, Bytes{1}).real();
    return static_cast<std::size_t>(std::lround(share * width));
  };
  std::string bar;
  Bytes drawn;
  for (const auto& entry : names_of(MemoryKind{})) {
    drawn += device.peak[entry.first];
    bar.resize(cells(drawn), letter_of(entry.first));
  }
  const std::size_t limit = cells(device.limit);
  if (bar.size() < limit) bar.resize(limit, '.');
  // However little it is over, it must show.
  if (device.excess() > Bytes{} && bar.size() == limit) bar += '!';
  return bar.insert(limit, "|");
}

std::string memory_legend(const MemoryUse& use, const std::string& indent) {
  const SizeUnit unit = unit_for(use.total());
  std::vector<std::string> entries;
  for (const auto& [kind, key] : names_of(MemoryKind{})) {
    if (use[kind] == Bytes{}) continue;
    std::string name = key;
    std::ranges::replace(name, '_', ' ');
    const double size = use[kind].real() / unit.size.real();
    const int decimals = unit.size.count == 1 ? 0 : (size < 0.095 ? 2 : 1);
    entries.push_back(fmt::format("{} {} {:.{}f}", letter_of(kind), name, size, decimals));
  }
  return entries.empty() ? "" : wrap(indent + unit.name + ":", entries, ",");
}

}  // namespace pipeplan
