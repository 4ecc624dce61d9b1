#include "schedule/deadlock.h"

#include <fmt/core.h>

#include <array>

namespace pipeplan {
namespace {

struct Line {
  std::vector<int> sent;  // The micro-batches of all its messages, as each side has them.
  std::vector<int> received;
  std::size_t sends = 0;  // Posted so far.
  std::size_t receives = 0;
  std::size_t taken = 0;

  std::size_t delivered() const { return std::min(sends, receives); }
};

bool is_send(Step step) { return step == Step::send_activation || step == Step::send_gradient; }
bool is_receive(Step step) {
  return step == Step::receive_activation || step == Step::receive_gradient;
}
bool goes_down(Step step) {
  return step == Step::send_activation || step == Step::receive_gradient;
}

class Checker {
 public:
  Checker(const Program& program, Posting posting)
      : programs_(program.by_rank),
        posting_(posting),
        ranks_(static_cast<int>(programs_.size())),
        lines_(ranks_ + 1),
        next_(ranks_) {
    for (int rank = 0; rank < ranks_; ++rank) {
      for (const auto& [step, stage, microbatch] : programs_[rank]) {
        if (is_send(step)) line_of(rank, step).sent.push_back(microbatch);
        if (is_receive(step)) line_of(rank, step).received.push_back(microbatch);
      }
    }
  }

  std::optional<std::string> run() {
    if (std::optional<std::string> mismatch = find_mismatch()) return mismatch;
    for (moved_ = true; moved_;) {
      moved_ = false;
      for (int rank = 0; rank < ranks_; ++rank) {
        while (current(rank) != nullptr && advance(rank)) moved_ = true;
      }
    }
    std::vector<std::string> waits;
    for (int rank = 0; rank < ranks_; ++rank) {
      if (current(rank) != nullptr) waits.push_back(describe_wait(rank));
    }
    if (waits.empty()) return std::nullopt;
    return join(waits, "; ");
  }

 private:
  // Each cut has a line of activations and a line of gradients.
  Line& line_of(int rank, Step step) {
    const bool is_activation = step == Step::send_activation || step == Step::receive_activation;
    return lines_[goes_down(step) ? rank + 1 : rank][is_activation ? 0 : 1];
  }

  const Instruction* current(int rank) const {
    return next_[rank] < programs_[rank].size() ? &programs_[rank][next_[rank]] : nullptr;
  }

  std::optional<std::string> find_mismatch() const {
    for (int cut = 0; cut <= ranks_; ++cut) {
      for (const Line& line : lines_[cut]) {
        if (line.sent == line.received) continue;
        return fmt::format(
            "between stages {} and {}, micro-batches [{}] are sent and [{}] received", cut - 1, cut,
            join(line.sent), join(line.received));
      }
    }
    return std::nullopt;
  }

  // A transfer that this rank has posted and its peer has not.
  std::optional<Step> held_up_by(int rank) {
    for (const Step step : {Step::send_activation, Step::send_gradient, Step::receive_activation,
                            Step::receive_gradient}) {
      const Line& line = line_of(rank, step);
      if ((is_send(step) ? line.sends : line.receives) > line.delivered()) return step;
    }
    return std::nullopt;
  }

  bool advance(int rank) {
    const Step step = current(rank)->step;
    if (is_send(step)) {
      Line& line = line_of(rank, step);
      if (line.delivered() < line.sends) return false;
      ++line.sends;
    } else if (is_receive(step)) {
      const Pass pass = step == Step::receive_activation ? Pass::forward : Pass::backward;
      if (!take(line_of(rank, step), posting_.is_ahead(pass))) return false;
    } else if (held_up_by(rank)) {
      return false;
    } else if (step == Step::reduce_tied || step == Step::reduce_norm) {
      return meet(step);
    }
    ++next_[rank];
    return true;
  }

  bool take(Line& line, bool posts_next) {
    if (line.receives == line.taken) {
      ++line.receives;
      moved_ = true;
    }
    if (line.delivered() == line.taken) return false;
    ++line.taken;
    if (posts_next && line.taken < line.received.size()) ++line.receives;
    return true;
  }

  // Replicas run the same program, so their own collective is always met.
  bool meet(Step step) {
    std::vector<int> members;
    for (int rank = 0; rank < ranks_; ++rank) {
      if (step == Step::reduce_tied && rank != 0 && rank != ranks_ - 1) continue;
      if (current(rank) == nullptr || current(rank)->step != step || held_up_by(rank)) return false;
      members.push_back(rank);
    }
    for (const int rank : members) ++next_[rank];
    return true;
  }

  std::string describe_wait(int rank) {
    const Instruction& instruction = *current(rank);
    const Step step = instruction.step;
    const std::optional<Step> transfer =
        is_send(step) || is_receive(step) ? step : held_up_by(rank);
    const std::string whom =
        transfer ? fmt::format("stage {}", goes_down(*transfer) ? rank + 1 : rank - 1)
                 : "the others";
    return fmt::format("stage {} waits for {} in {} of micro-batch {}", rank, whom, name_of(step),
                       instruction.microbatch);
  }

  const std::vector<std::vector<Instruction>>& programs_;
  Posting posting_;
  int ranks_;
  std::vector<std::array<Line, 2>> lines_;  // By the stage after the cut.
  std::vector<std::size_t> next_;
  bool moved_ = false;
};

}  // namespace

std::optional<std::string> find_deadlock(const Program& program, Posting posting) {
  return Checker(program, posting).run();
}

}  // namespace pipeplan
