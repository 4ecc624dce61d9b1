#pragma once

#include <linux/tcp.h>
#include <netinet/in.h>

#include <thread>
#include <torch/csrc/distributed/c10d/HashStore.hpp>

#include "runtime/mesh.h"
#include "sharding/device_mesh.h"
#include "tests/support.h"

namespace pipeplan::testing {

// torch's flight recorder notes a new group without a lock, so ranks that share a process would
// race in it.
inline const int flight_recorder_off = ::setenv("TORCH_FR_BUFFER_SIZE", "0", 1);

// A thread for each device of a mesh, joined to the others by Gloo over loopback.
class GlooRanks {
 public:
  explicit GlooRanks(DeviceMesh shape) : mesh(std::move(shape)), teams_(mesh.size()) {
    for (int mask = 1; mask < 1 << mesh.axes(); ++mask) {
      std::map<std::vector<int>, Store> stores;
      for (int rank = 0; rank < mesh.size(); ++rank) {
        stores[members(rank, mask)] = c10::make_intrusive<c10d::HashStore>();
      }
      run([&](int rank) {
        const std::vector<int> all = members(rank, mask);
        const auto place = static_cast<int>(std::ranges::find(all, rank) - all.begin());
        teams_[rank].emplace_back(
            make_gloo_group(stores.at(all), place, static_cast<int>(all.size()), "127.0.0.1"), all,
            rank, pulse_);
      });
    }
  }

  int coordinate(int rank, int axis) const {
    for (int later = axis + 1; later < mesh.axes(); ++later) rank /= mesh.shape[later];
    return rank % mesh.shape[axis];
  }

  const Team& team(int rank, const std::vector<int>& axes) const {
    int mask = 0;
    for (const int axis : axes) mask |= 1 << axis;
    return teams_[rank][mask - 1];
  }

  // Returns the bytes that the operating system saw pass between the ranks.
  template <typename Work>
  std::int64_t run(const Work& work) const {
    const std::int64_t before = bytes_received();
    std::vector<std::jthread> threads;
    threads.reserve(mesh.size());
    for (int rank = 0; rank < mesh.size(); ++rank) threads.emplace_back(work, rank);
    threads.clear();
    return bytes_received() - before;
  }

  // Gloo sends a hop in at most two segments, each with a header and two notices of 48 bytes. A
  // prediction rounds each hop up.
  void expect_moved(std::int64_t measured, const Traffic& predicted) const {
    EXPECT_GE(measured, (predicted.sent.count - predicted.hops) * mesh.size());
    EXPECT_LE(measured,
              (predicted.sent.count + std::int64_t{2} * 3 * 48 * predicted.hops) * mesh.size());
  }

  const DeviceMesh mesh;

 private:
  static std::int64_t bytes_received() {
    std::int64_t total = 0;
    for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
      tcp_info info{};
      socklen_t size = sizeof info;
      if (getsockopt(std::stoi(entry.path().filename()), IPPROTO_TCP, TCP_INFO, &info, &size) ==
          0) {
        total += static_cast<std::int64_t>(info.tcpi_bytes_received);
      }
    }
    return total;
  }

  // Those that differ from this rank only along the axes in `mask`.
  std::vector<int> members(int rank, int mask) const {
    std::vector<int> all;
    for (int other = 0; other < mesh.size(); ++other) {
      bool agrees = true;
      for (int axis = 0; axis < mesh.axes(); ++axis) {
        agrees = agrees &&
                 ((mask >> axis & 1) != 0 || coordinate(other, axis) == coordinate(rank, axis));
      }
      if (agrees) all.push_back(other);
    }
    return all;
  }

  Pulse pulse_{Descriptor()};
  std::vector<std::vector<Team>> teams_;  // By rank, then by the mask of their axes, less one.
};

}  // namespace pipeplan::testing
