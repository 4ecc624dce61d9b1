#include <filesystem>

#include "analysis/stored_plan.h"
#include "analysis/what_if.h"
#include "cli/commands.h"
#include "core/files.h"
#include "core/quantity.h"
#include "core/stored.h"
#include "core/validation.h"
#include "frameworks/framework.h"
#include "planner/predict.h"
#include "report/cells.h"
#include "report/documents.h"
#include "report/insight_json.h"

namespace pipeplan {
namespace {

enum class ReportFormat { text, json, html, markdown, csv, perfetto };

const Names<ReportFormat>& names_of(ReportFormat /*tag*/) {
  using enum ReportFormat;
  static const Names<ReportFormat> names{
      {text, "text"},   {json, "json"},         {html, "html"}, {markdown, "markdown"},
      {csv, "csv"},     {perfetto, "perfetto"}, {text, "txt"},  {html, "htm"},
      {markdown, "md"}, {perfetto, "trace"}};
  return names;
}

// Of the file if there is one, and otherwise of standard output.
ReportFormat format_of(const Arguments& arguments) {
  if (const std::optional<std::string> name = arguments.value("--format")) {
    return parse_name<ReportFormat>(*name, "--format");
  }
  if (arguments.output.empty()) return arguments.json ? ReportFormat::json : ReportFormat::text;
  const std::string ending =
      lowercase(std::filesystem::path(arguments.output).extension().string());
  for (const auto& [format, name] : names_of(ReportFormat{})) {
    if (ending == "." + name) return format;
  }
  throw InputError("-o", "the name does not say what to write",
                   "end it in .html, .json, .md, .csv or .trace, or add --format");
}

ReportSubject subject_of(const JsonView& file, bool tries_hardware) {
  const bool is_capacity = has_format(file, capacity_format().name);
  if (is_capacity) check_format(file, capacity_format());
  ReportSubject subject{is_capacity ? chosen_plan(file) : file,
                        is_capacity ? std::optional(file) : std::nullopt};
  const StoredPlan stored = read_plan(subject.plan);
  const Problem problem(
      restored_question(stored, find_framework(stored.target, subject.plan.place()).target));
  subject.cluster = problem.cluster();
  subject.job = problem.question.job;
  subject.insight = inspect(problem, restored_plan(problem, stored.plan));
  const Outcome& outcome = subject.insight.outcome;
  if (tries_hardware && !is_capacity) {
    const bool was_searched =
        subject.plan.at("space").text().find("micro-batch size") != std::string::npos;
    subject.insight.what_if = what_if(problem, outcome, was_searched);
  }

  subject.warnings = texts_at(subject.plan, "warnings");
  const double then_s = subject.plan.at("step_s").number();
  if (std::abs(to_seconds(outcome.prediction.step) - then_s) > 1e-6 * then_s ||
      outcome.prediction.fits() != subject.plan.at("fits").flag()) {
    subject.warnings.push_back(
        "The file's own figures are out of date: the charts are for a step of " +
        format_duration(outcome.prediction.step) +
        ". Write it again with `pipeplan simulate FILE -o FILE`.");
  }
  if (subject.plan.find("validation") && !has_current_verdict(subject.plan)) {
    subject.warnings.emplace_back(
        "The plan has changed since it was validated, so those measurements are left out.");
  }
  return subject;
}

// The work behind a report, done once and only if it is needed.
class Reporter {
 public:
  Reporter(const Arguments& arguments, const std::string& json, const std::string& name,
           bool is_capacity_command)
      : arguments_(arguments),
        json_(json),
        file_(JsonView::parse(json, name)),
        is_capacity_command_(is_capacity_command) {}

  std::string written_as(ReportFormat format) {
    switch (format) {
      case ReportFormat::json:
        return is_capacity_command_ ? json_ : insight_json(subject());
      case ReportFormat::html:
        return document_page(whole(), chart_json(subject()));
      case ReportFormat::markdown:
        return document_markdown(tables());
      case ReportFormat::csv:
        return document_csv(tables(), arguments_.value("--table"));
      case ReportFormat::perfetto:
        return perfetto_json(subject());
      case ReportFormat::text:
        break;
    }
    return document_text(tables());
  }

 private:
  const ReportSubject& subject() {
    const bool is_brief =
        arguments_.has("--no-what-if") || format_of(arguments_) == ReportFormat::perfetto;
    if (!subject_) subject_ = subject_of(file_, !is_brief);
    return subject_.value();
  }

  Document whole() {
    return full_document(JsonView::parse(insight_json(subject()), file_.place()));
  }
  Document tables() { return is_capacity_command_ ? capacity_document(file_) : whole(); }

  const Arguments& arguments_;
  const std::string& json_;
  JsonView file_;
  bool is_capacity_command_;
  std::optional<ReportSubject> subject_;
};

}  // namespace

void check_report_flags(const Arguments& arguments) {
  const ReportFormat format = format_of(arguments);
  if (arguments.has("--table") && format != ReportFormat::csv) {
    throw InputError("--table", "only CSV holds one table", "add --format csv");
  }
  if (arguments.json && arguments.output.empty() && format != ReportFormat::json) {
    throw InputError("--format", "--json already gives the format",
                     "use one of the two, or add -o FILE");
  }
  if (arguments.output.empty()) return;
  std::error_code absent;
  if (std::filesystem::equivalent(arguments.output, arguments.plan, absent)) {
    throw InputError("-o", "this would overwrite the file that is reported on", "name another");
  }
  check_writable(arguments.output);
}

void write_report(const Arguments& arguments, const std::string& json, const std::string& name,
                  bool is_capacity_command, std::ostream& out) {
  Reporter reporter(arguments, json, name, is_capacity_command);
  const ReportFormat format = format_of(arguments);
  if (arguments.output.empty()) {
    out << reporter.written_as(format);
    return;
  }
  // The answer is shown first, so that a file that cannot be written does not lose it.
  if (arguments.json || is_capacity_command) {
    out << reporter.written_as(arguments.json ? ReportFormat::json : ReportFormat::text);
  }
  write_file_atomically(arguments.output, reporter.written_as(format));
}

int run_report(const Arguments& arguments, std::ostream& out, std::ostream& /*err*/) {
  if (arguments.plan.empty()) {
    throw InputError(
        "report", "no file is given",
        "write one with `pipeplan plan` or `capacity` and -o FILE.json, and name it here");
  }
  check_report_flags(arguments);
  write_report(arguments, read_text_file(arguments.plan), arguments.plan, false, out);
  return 0;
}

}  // namespace pipeplan
