#include "core/json_view.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <set>

#include "core/error.h"
#include "core/files.h"
#include "core/quantity.h"
#include "core/text.h"

namespace pipeplan {
namespace {

// The library's message, less its code, its own position and its echo of the input.
std::string reason(const nlohmann::json::exception& error) {
  std::string_view message = error.what();
  const std::size_t dash = message.find(" - ");
  message.remove_prefix(dash == std::string_view::npos ? message.find("] ") + 2 : dash + 3);
  return printable(message.substr(0, std::min<std::size_t>(message.find("; last read"), 160)));
}

}  // namespace

JsonView::JsonView(std::shared_ptr<const nlohmann::json> value, std::string file, std::string path)
    : value_(std::move(value)), file_(std::move(file)), path_(std::move(path)) {}

JsonView JsonView::parse(std::string_view text, const std::string& file, RepeatedKeys repeats) {
  const std::string name = printable(file);
  const std::string fix = "correct the JSON there, or get a whole copy of the file";
  const std::string strict = strict_json(text, file, repeats);
  try {
    return {std::make_shared<const nlohmann::json>(nlohmann::json::parse(strict)), name, ""};
  } catch (const nlohmann::json::parse_error& error) {
    throw InputError(name + ":" + position_in(text, error.byte == 0 ? 0 : error.byte - 1),
                     "not valid JSON: " + reason(error), fix);
  } catch (const nlohmann::json::exception& error) {
    throw InputError(name, "not valid JSON: " + reason(error), fix);
  }
}

JsonView JsonView::read(const std::string& path, RepeatedKeys repeats) {
  return parse(read_text_file(path), path, repeats);
}

std::string JsonView::place() const { return path_.empty() ? file_ : file_ + ": " + path_; }

std::string JsonView::dump() const { return value_->dump(); }

void JsonView::fail(const std::string& cause, const std::string& fix) const {
  throw InputError(place(), cause, fix);
}

JsonView JsonView::child(const nlohmann::json& value, const std::string& step) const {
  const bool needs_dot = !path_.empty() && !step.starts_with('[');
  return {{value_, &value}, file_, path_ + (needs_dot ? "." : "") + printable(step)};
}

void JsonView::expect_object() const {
  if (!value_->is_object()) {
    fail(fmt::format("an object is needed, not this {}", value_->type_name()),
         R"(write it as {"key": value, ...})");
  }
}

const nlohmann::json* JsonView::member(const std::string& key) const {
  expect_object();
  if (const auto exact = value_->find(key); exact != value_->end()) return &*exact;
  // Nobody types a larger object, and searching one for each missing key would be quadratic.
  constexpr std::size_t most_typed_keys = 256;
  if (value_->size() > most_typed_keys) return nullptr;
  for (const auto& entry : value_->items()) {
    if (entry.key().size() == key.size() && plain_key(entry.key()) == plain_key(key)) {
      return &entry.value();
    }
  }
  return nullptr;
}

bool JsonView::is_object() const { return value_->is_object(); }

bool JsonView::has(const std::string& key) const { return member(key) != nullptr; }

std::optional<JsonView> JsonView::find(const std::string& key) const {
  const nlohmann::json* value = member(key);
  if (value == nullptr || value->is_null()) return std::nullopt;
  return child(*value, key);
}

JsonView JsonView::at(const std::string& key) const {
  if (const std::optional<JsonView> found = find(key)) return *found;
  if (has(key)) fail("the key " + quote(key) + " is null", "give it a value");
  const std::optional<std::string> slip = nearest_to(key, keys());
  fail("the key " + quote(key) + " is missing",
       slip ? "add it, or rename " + quote(*slip) + " if that is meant" : "add it");
}

std::vector<std::string> JsonView::keys() const {
  expect_object();
  std::vector<std::string> keys;
  for (const auto& entry : value_->items()) keys.push_back(entry.key());
  return keys;
}

JsonView JsonView::with(const std::string& key, std::string_view json) const {
  expect_object();
  auto copy = std::make_shared<nlohmann::json>(*value_);
  (*copy)[key] = nlohmann::json::parse(json);
  return {copy, file_, path_};
}

void JsonView::allow_only(const std::vector<std::string>& known) const {
  std::set<std::string> seen;
  for (const std::string& typed : keys()) {
    const std::string key = plain_key(typed);
    if (std::ranges::count(known, key) == 0 || key.size() != typed.size()) {
      fail("unknown key " + quote(typed), suggest(key, known));
    }
    if (!seen.insert(key).second) fail("the key " + quote(key) + " comes twice", "keep one");
  }
}

bool JsonView::is_list() const { return value_->is_array(); }

std::vector<JsonView> JsonView::items() const {
  if (!is_list()) {
    fail(fmt::format("a list is needed, not this {}", value_->type_name()), "write it as [...]");
  }
  std::vector<JsonView> items;
  for (const nlohmann::json& item : *value_) {
    items.push_back(child(item, fmt::format("[{}]", items.size())));
  }
  return items;
}

std::string JsonView::text() const {
  if (value_->is_structured()) {
    fail(fmt::format("a single value is needed, not this {}", value_->type_name()),
         "write a number or a string");
  }
  return value_->is_string() ? value_->get<std::string>() : dump();
}

bool JsonView::flag() const { return parse_truth(text(), place()); }

double JsonView::number() const {
  return value_->is_number() ? value_->get<double>() : parse_number(text(), place());
}

int JsonView::integer(int least, int most) const { return parse_int(text(), place(), least, most); }

std::vector<int> JsonView::integers(int least, int most) const {
  std::vector<int> numbers;
  for (const JsonView& item : items()) numbers.push_back(item.integer(least, most));
  return numbers;
}

Bytes JsonView::bytes() const { return parse_bytes(text(), place()); }
Bandwidth JsonView::bandwidth() const {
  // A stored plan writes even a textbook case's rates as plain numbers.
  return parse_bandwidth(value_->is_number() ? text() + " B/s" : text(), place());
}
Duration JsonView::duration() const { return parse_duration(text(), place()); }

}  // namespace pipeplan
