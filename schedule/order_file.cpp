#include "schedule/order_file.h"

#include <fmt/core.h>

#include "core/limits.h"
#include "core/quantity.h"
#include "schedule/checker.h"

namespace pipeplan {
namespace {

constexpr std::string_view letters = "FBIW";  // In the order of Pass.
constexpr std::string_view digits = "0123456789";

bool is_communication(std::string_view code) {
  return code.starts_with("SEND_") || code.starts_with("RECV_") || code == "UNSHARD" ||
         code == "RESHARD" || code == "REDUCE_GRAD";
}

void read_action(std::string_view text, const std::string& place, std::vector<Action>& order) {
  const std::size_t start = std::min(text.find_first_not_of(digits), text.size());
  const std::size_t end = std::min(text.find_first_of(digits, start), text.size());
  const std::string_view code = text.substr(start, end - start);
  if (start > 0 && is_communication(code)) return;
  if (start == 0 || end == text.size() || code.size() != 1 ||
      letters.find(code) == std::string_view::npos) {
    throw InputError(place, quote(text) + " is not an action",
                     "write the stage, then F, B, I or W, then the micro-batch, as in 2F0");
  }
  order.push_back({static_cast<Pass>(letters.find(code)),
                   parse_int(text.substr(0, start), place, 0, limits::layers - 1),
                   parse_int(text.substr(end), place, 0, limits::microbatches - 1)});
}

void read_cell(std::string_view cell, const std::string& place, std::vector<Action>& order) {
  constexpr std::string_view pair_end = ")OVERLAP_F_B";
  if (cell.size() > 1 && cell.starts_with('"') && cell.ends_with('"')) {
    cell = cell.substr(1, cell.size() - 2);
  }
  if (cell.empty()) return;
  if (!cell.starts_with('(') || !cell.ends_with(pair_end)) return read_action(cell, place, order);
  for (const std::string& half : split(cell.substr(1, cell.size() - 1 - pair_end.size()), ";")) {
    read_action(half, place, order);
  }
}

}  // namespace

// Not by parse_csv, which could take the semicolon of an overlapped pair for the separator.
Schedule parse_order(std::string_view csv, const std::string& file) {
  Schedule schedule;
  int line = 0;
  for (const std::string& row : split(csv, "\n")) {
    ++line;
    std::vector<Action> order;
    int column = 0;
    for (const std::string& cell : split(row, ",\t")) {
      read_cell(cell, fmt::format("{}, line {}, cell {}", printable(file), line, ++column), order);
    }
    if (!order.empty()) schedule.by_rank.push_back(std::move(order));
  }
  if (const std::optional<std::string> fault = find_fault(schedule)) {
    throw InputError(printable(file), *fault,
                     "give each stage, on one rank, an F and then a B (or an I and a W) of every "
                     "micro-batch, in an order that the other ranks can follow");
  }
  return schedule;
}

std::string cell_of(const Action& action) {
  return fmt::format("{}{}{}", action.stage, letters[static_cast<std::size_t>(action.pass)],
                     action.microbatch);
}

std::string order_csv(const Schedule& schedule) {
  std::string text;
  for (const std::vector<Action>& order : schedule.by_rank) {
    std::vector<std::string> cells;
    cells.reserve(order.size());
    for (const Action& action : order) cells.push_back(cell_of(action));
    text += join(cells, ",") + "\n";
  }
  return text;
}

}  // namespace pipeplan
