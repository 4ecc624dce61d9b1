#include "core/quantity.h"

#include <fmt/core.h>

#include <charconv>
#include <map>
#include <optional>

#include "core/error.h"
#include "core/limits.h"
#include "core/numeral.h"
#include "core/text.h"

namespace pipeplan {
namespace {

struct Reading {
  double number = 0;
  std::string unit;
};

// With a point for decimals, and no other mark or wide blank.
std::string plain_number(std::string_view text, const std::string& place) {
  if (text.starts_with('+')) text.remove_prefix(1);
  const std::optional<Numeral> numeral = leading_numeral(text);
  // A bare 1,5 is more likely a list where one value belongs.
  if (!numeral || (numeral->rest.empty() && numeral->decimal == ',')) return std::string(text);
  if (numeral->unclear == ',') refuse_unclear(*numeral, place);
  std::string plain = numeral->plain(numeral->unclear != 0 ? '.' : numeral->decimal);
  for (const std::string_view blank : {"\u00A0", "\u2009", "\u202F"}) {
    if (const std::size_t at = plain.find(blank); at != std::string::npos) {
      plain.replace(at, blank.size(), " ");
    }
  }
  return plain;
}

Reading read(std::string_view typed, const std::string& place, const std::string& fix) {
  const std::string_view text = trim(typed);
  const std::string plain = plain_number(text, place);
  Reading reading;
  const char* last = plain.data() + plain.size();
  const auto [end, error] = std::from_chars(plain.data(), last, reading.number);
  if (error != std::errc{} || !std::isfinite(reading.number)) {
    throw InputError(place, text.empty() ? "the value is empty" : quote(text) + " is not a number",
                     fix);
  }
  if (reading.number < 0) throw InputError(place, quote(text) + " is negative", fix);
  reading.number = std::abs(reading.number);  // Of -0.
  reading.unit = trim({end, last});
  return reading;
}

[[noreturn]] void refuse_unit(std::string_view text, const std::string& place,
                              const std::string& fix) {
  throw InputError(place, quote(text) + " is not a number with a known unit", fix);
}

using Factors = std::map<std::string, double>;

// A unit may be in the plural.
double scaled_by_unit(std::string_view text, const std::string& place, const Factors& factors,
                      double most, const std::string& fix) {
  const Reading reading = read(text, place, fix);
  std::string unit = lowercase(reading.unit);
  if (!factors.contains(unit) && unit.size() > 2 && unit.ends_with('s')) unit.pop_back();
  if (!factors.contains(unit)) refuse_unit(text, place, fix);
  const double value = reading.number * factors.at(unit);
  if (value > most) throw InputError(place, quote(text) + " is out of range", fix);
  return value;
}

std::optional<double> prefix_factor(std::string_view prefix) {
  static const std::map<std::string, double> factors{
      {"", 1},          {"k", 1e3},      {"m", 1e6},     {"g", 1e9},       {"t", 1e12},
      {"kilo", 1e3},    {"mega", 1e6},   {"giga", 1e9},  {"tera", 1e12},   {"ki", 0x1p10},
      {"mi", 0x1p20},   {"gi", 0x1p30},  {"ti", 0x1p40}, {"kibi", 0x1p10}, {"mebi", 0x1p20},
      {"gibi", 0x1p30}, {"tebi", 0x1p40}};
  const auto found = factors.find(lowercase(prefix));
  return found == factors.end() ? std::nullopt : std::optional(found->second);
}

// The first of them that the text ends in, in any letter case, with the blanks before it.
bool remove_suffix(std::string& text, std::initializer_list<std::string_view> suffixes) {
  for (const std::string_view suffix : suffixes) {
    if (!lowercase(text).ends_with(suffix)) continue;
    text = std::string(trim(std::string_view(text).substr(0, text.size() - suffix.size())));
    return true;
  }
  return false;
}

bool remove_bytes(std::string& unit) { return remove_suffix(unit, {"bytes", "byte", "b"}); }

}  // namespace

Bytes parse_bytes(std::string_view text, const std::string& place) {
  const std::string fix = "write a size such as 16GiB, 1.5GB or 512";
  Reading reading = read(text, place, fix);
  remove_bytes(reading.unit);
  const std::optional<double> factor = prefix_factor(reading.unit);
  if (!factor) refuse_unit(text, place, fix);
  const double bytes = reading.number * *factor;
  if (bytes > limits::bytes) {
    throw InputError(place, quote(text) + " is over the limit of 256 TiB", fix);
  }
  return {std::llround(bytes)};
}

Bandwidth parse_bandwidth(std::string_view text, const std::string& place) {
  const std::string fix = "write a rate such as 12GB/s (bytes) or 100Gb/s (bits)";
  Reading reading = read(text, place, fix);
  std::string& unit = reading.unit;
  if (unit.empty() && reading.number < least_real_rate.bytes_per_second) {
    throw InputError(place, quote(text) + " has no unit, and is too slow to be bytes a second",
                     fix);
  }
  // One who types 16gb for a size means bytes by 12gb/s.
  if (unit.size() > 3 && unit.ends_with("b/s") && unit == lowercase(unit) && unit[0] != 'k') {
    throw InputError(place, quote(text) + " could be bits or bytes", fix);
  }
  const bool has_time = remove_suffix(unit, {"second", "sec", "s"});
  const bool has_per = has_time && remove_suffix(unit, {"/", "per", "p"});
  const bool in_bits = remove_suffix(unit, {"bits", "bit", "be"}) ||
                       (unit.ends_with('b') && remove_suffix(unit, {"b"}));
  if (has_time && !has_per && unit.empty() && !in_bits) refuse_unit(text, place, fix);
  if (!in_bits && !unit.empty() && !remove_bytes(unit)) {
    if (!prefix_factor(unit)) refuse_unit(text, place, fix);
    throw InputError(place, quote(text) + " could be bits or bytes", fix);
  }
  const std::optional<double> factor = prefix_factor(unit);
  if (!factor) refuse_unit(text, place, fix);
  const double rate = reading.number * *factor / (in_bits ? 8 : 1);
  if (rate < 1 || rate > 1e30) throw InputError(place, quote(text) + " is not a usable rate", fix);
  return {rate};
}

Duration parse_duration(std::string_view text, const std::string& place) {
  static const Factors factors{{"", 1},
                               {"s", 1},
                               {"sec", 1},
                               {"second", 1},
                               {"ms", 1e-3},
                               {"msec", 1e-3},
                               {"millisecond", 1e-3},
                               {"us", 1e-6},
                               {"µs", 1e-6},
                               {"μs", 1e-6},
                               {"usec", 1e-6},
                               {"microsecond", 1e-6},
                               {"ns", 1e-9},
                               {"nsec", 1e-9},
                               {"nanosecond", 1e-9},
                               {"min", 60},
                               {"minute", 60}};
  const std::string fix = "write a time such as 0.25 (seconds), 3ms or 10us";
  const double seconds = scaled_by_unit(text, place, factors, HUGE_VAL, fix);
  if (seconds > limits::seconds) {
    throw InputError(place, quote(text) + " is over the limit of a million seconds", fix);
  }
  return from_seconds(seconds);
}

double parse_period(std::string_view text, const std::string& place) {
  constexpr double day = 86400;
  static const Factors factors{{"s", 1},
                               {"sec", 1},
                               {"second", 1},
                               {"min", 60},
                               {"minute", 60},
                               {"h", 3600},
                               {"hr", 3600},
                               {"hour", 3600},
                               {"d", day},
                               {"day", day},
                               {"w", 7 * day},
                               {"week", 7 * day},
                               {"month", 30 * day},
                               {"y", 365 * day},
                               {"year", 365 * day}};
  return scaled_by_unit(text, place, factors, 1e12,
                        "write a time with its unit, such as 30d, 12h, 10min or 45s");
}

double parse_amount(std::string_view text, const std::string& place) {
  static const Factors factors{{"", 1},          {"k", 1e3},  {"m", 1e6},
                               {"million", 1e6}, {"b", 1e9},  {"g", 1e9},
                               {"billion", 1e9}, {"t", 1e12}, {"trillion", 1e12}};
  const std::string fix = "write a number such as 2T, 300B, 50k or 1.5e9";
  const double amount = std::round(scaled_by_unit(text, place, factors, 1e18, fix));
  if (amount < 1) throw InputError(place, quote(text) + " is less than one", fix);
  return amount;
}

double parse_share(std::string_view text, const std::string& place) {
  const std::string fix = "write a share under 100%, such as 3% or 0.03";
  const Reading reading = read(text, place, fix);
  if (!reading.unit.empty() && reading.unit != "%") refuse_unit(text, place, fix);
  const double share = reading.unit.empty() ? reading.number : reading.number / 100;
  if (share >= 1) throw InputError(place, quote(text) + " is 100% or more", fix);
  return share;
}

double parse_number(std::string_view text, const std::string& place) {
  const std::string fix = "write a number such as 0.1 or 3e-4";
  const Reading reading = read(text, place, fix);
  if (!reading.unit.empty()) refuse_unit(text, place, fix);
  return reading.number;
}

std::int64_t parse_count(std::string_view text, const std::string& place, std::int64_t least,
                         std::int64_t most) {
  const std::string fix =
      fmt::format("write a whole number from {} to {}", least, format_count(most));
  const Reading reading = read(text, place, fix);
  // 16,128,256 is more likely a list than a number.
  const bool has_comma = text.find(',') != std::string_view::npos;
  if (has_comma || !reading.unit.empty() || reading.number != std::floor(reading.number)) {
    throw InputError(place, quote(text) + " is not a whole number", fix);
  }
  if (reading.number < static_cast<double>(least) || reading.number > static_cast<double>(most)) {
    throw InputError(place, quote(text) + " is out of range", fix);
  }
  return static_cast<std::int64_t>(reading.number);
}

int parse_int(std::string_view text, const std::string& place, int least, int most) {
  return static_cast<int>(parse_count(text, place, least, most));
}

bool parse_truth(std::string_view text, const std::string& place) {
  // 1.0 is how pandas writes a column with gaps.
  static const std::map<std::string, bool> words{
      {"true", true},   {"on", true},   {"yes", true}, {"1", true},  {"1.0", true},
      {"false", false}, {"off", false}, {"no", false}, {"0", false}, {"0.0", false}};
  const auto word = words.find(lowercase(trim(text)));
  if (word != words.end()) return word->second;
  throw InputError(place, quote(text) + " is not a truth value",
                   "use on or off, true or false, or 1 or 0");
}

SizeUnit unit_for(Bytes size) {
  SizeUnit unit{"B", {1}};
  for (const char* name : {"KiB", "MiB", "GiB", "TiB"}) {
    if (std::abs(size.count) >= unit.size.count * 1024) unit = {name, unit.size * 1024};
  }
  return unit;
}

std::string format_bytes(Bytes size) {
  const SizeUnit unit = unit_for(size);
  const double value = size.real() / unit.size.real();
  const bool has_tenths = unit.size.count > 1 && std::abs(value) < 100;
  return fmt::format("{:.{}f} {}", value, has_tenths ? 1 : 0, unit.name);
}

std::string format_bytes_exactly(Bytes size) {
  const Bytes lowest_bit{size.count & -size.count};
  const SizeUnit unit = unit_for(lowest_bit);
  return fmt::format("{}{}", size.count / unit.size.count, unit.size.count > 1 ? unit.name : "");
}

std::string format_bandwidth(Bandwidth rate) {
  const double gigabytes = rate.bytes_per_second / 1e9;
  return fmt::format("{:.{}g} GB/s", gigabytes, gigabytes < 999 ? 3 : 5);
}

std::string format_duration(Duration time) {
  const double seconds = to_seconds(time);
  if (seconds >= 100) return fmt::format("{:.0f} s", seconds);
  if (seconds >= 0.9995) return fmt::format("{:.3g} s", seconds);
  if (seconds >= 0.9995e-3) return fmt::format("{:.3g} ms", seconds * 1e3);
  return fmt::format("{:.3g} us", seconds * 1e6);
}

std::string format_period(double seconds) {
  if (seconds < 600) return format_duration(from_seconds(seconds));
  if (seconds < 2 * 3600) return fmt::format("{:.3g} min", seconds / 60);
  if (seconds < 2 * 86400) return fmt::format("{:.3g} hours", seconds / 3600);
  if (seconds < 730 * 86400) return fmt::format("{:.3g} days", seconds / 86400);
  const double years = seconds / (365 * 86400);
  return (years < 999 ? fmt::format("{:.3g}", years) : format_amount(years)) + " years";
}

std::string format_amount(double amount) {
  if (amount >= 0.9995e15) return fmt::format("{:.3g}", amount);
  for (const auto& [size, name] :
       {std::pair{1e12, "trillion"}, {1e9, "billion"}, {1e6, "million"}}) {
    if (amount >= 0.9995 * size) return fmt::format("{:.3g} {}", amount / size, name);
  }
  return amount >= 99.5 ? format_count(std::llround(amount)) : fmt::format("{:.3g}", amount);
}

std::string format_count(std::int64_t count) {
  std::string digits = std::to_string(count);
  for (auto at = std::ssize(digits) - 3; at > 0; at -= 3) digits.insert(at, ",");
  return digits;
}

}  // namespace pipeplan
