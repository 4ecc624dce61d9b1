#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "core/units.h"

// Quantities as people type and read them. A parser throws an InputError that names `place`, and
// returns only what is finite, not negative and within core/limits.h.
namespace pipeplan {

inline constexpr Bandwidth least_real_rate{1e6};  // A slower one has lost its unit.

Bytes parse_bytes(std::string_view text, const std::string& place);          // 16GiB, 1.5 GB, 512
Bandwidth parse_bandwidth(std::string_view text, const std::string& place);  // 12GB/s, 100Gb/s
Duration parse_duration(std::string_view text, const std::string& place);    // 10us, 0.25
double parse_share(std::string_view text, const std::string& place);         // 3%, 0.03
double parse_number(std::string_view text, const std::string& place);        // 3e-4
std::int64_t parse_count(std::string_view text, const std::string& place, std::int64_t least,
                         std::int64_t most);
int parse_int(std::string_view text, const std::string& place, int least, int most);

bool parse_truth(std::string_view text, const std::string& place);  // on, yes, true, 1

// Beyond what a Duration or an int holds.
double parse_period(std::string_view text, const std::string& place);  // 30d, 90min; in seconds
double parse_amount(std::string_view text, const std::string& place);  // 2T, 300B, 1.5e9

struct SizeUnit {
  std::string name;
  Bytes size;
};
SizeUnit unit_for(Bytes size);  // The largest that it has at least one of.

std::string format_bytes(Bytes size);
std::string format_bytes_exactly(Bytes size);  // For a flag: 20GiB, 1536MiB, 1000.
std::string format_bandwidth(Bandwidth rate);
std::string format_duration(Duration time);
std::string format_period(double seconds);     // 12.5 days
std::string format_amount(double amount);      // 2 trillion
std::string format_count(std::int64_t count);  // 153,354,240

}  // namespace pipeplan
