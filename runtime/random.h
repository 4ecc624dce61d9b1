#pragma once

#include <cstdint>

namespace pipeplan {

// A new seed for each part of a seed's use. It is SplitMix64's mixing step.
inline std::uint64_t derive_seed(std::uint64_t seed, std::uint64_t part) {
  std::uint64_t mixed = seed + (part + 1) * 0x9e3779b97f4a7c15;
  mixed = (mixed ^ (mixed >> 30)) * 0xbf58476d1ce4e5b9;
  mixed = (mixed ^ (mixed >> 27)) * 0x94d049bb133111eb;
  return mixed ^ (mixed >> 31);
}

}  // namespace pipeplan
