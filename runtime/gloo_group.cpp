#include <torch/csrc/distributed/c10d/ProcessGroupGloo.hpp>

#include "runtime/groups.h"

namespace pipeplan {

Group make_gloo_group(const Store& store, int rank, int size, const std::string& address) {
  using Gloo = c10d::ProcessGroupGloo;
  const char* interface = std::getenv("GLOO_SOCKET_IFNAME");
  const auto options = Gloo::Options::create(group_timeout);
  options->threads = 1;
  options->devices = {interface != nullptr ? Gloo::createDeviceForInterface(interface)
                                           : Gloo::createDeviceForHostname(address)};
  return c10::make_intrusive<Gloo>(store, rank, size, options);
}

}  // namespace pipeplan
