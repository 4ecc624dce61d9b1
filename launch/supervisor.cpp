#include "launch/supervisor.h"

#include <fmt/core.h>
#include <poll.h>

#include <list>

#include "launch/child.h"
#include "launch/meeting.h"

namespace pipeplan {
namespace {

// A rank that has lost a peer is a symptom. This is how long the cause has to show itself.
constexpr double symptom_grace_s = 2;
// For the other nodes to hear of a failure.
constexpr double farewell_s = 2;

struct Worker {
  Worker(const std::string& program, const Order& order, const Descriptor& listener,
         std::string title)
      : child(program, order, listener),
        name(std::move(title)),
        rank(order.task == Task::liaise ? -1 : order.seat.rank) {}

  Child child;
  std::string name;
  int rank;  // Negative for the liaison.
  Beat beat;
  std::optional<double> heard_at;
  bool is_done = false;
};

class Supervisor {
 public:
  Supervisor(double timeout_s, const std::function<void(const Event&)>& on_event)
      : timeout_s_(timeout_s), on_event_(on_event) {}
  Supervisor(const Supervisor&) = delete;
  Supervisor& operator=(const Supervisor&) = delete;
  ~Supervisor() {
    for (const Worker& worker : workers_) worker.child.kill();
  }

  void start(const std::string& program, Order order, const std::vector<Member>& members) {
    const Meeting meeting = order.meeting;
    const bool has_liaison = meeting.launchers > 1;
    const bool serves = meeting.serves && (has_liaison || members.size() > 1);
    const Descriptor listener = serves ? listen_for(order.meeting) : Descriptor();
    for (const Member& member : members) {
      order.seat = member.seat;
      order.meeting.serves = serves && !has_liaison && workers_.empty();
      workers_.emplace_back(program, order, listener, member.name);
    }
    if (!has_liaison) return;
    order.task = Task::liaise;
    order.meeting.serves = serves;
    liaison_ = &workers_.emplace_back(program, order, listener,
                                      "the liaison of " + launcher_name(meeting, meeting.launcher));
  }

  std::optional<Failure> run() {
    while (!failure_ && !std::ranges::all_of(workers_, &Worker::is_done)) {
      listen();
      for (Worker& worker : workers_) check(worker);
      check_job();
      tell_liaison();
    }
    if (failure_ && liaison_ != nullptr) spread(*failure_);
    return failure_;
  }

 private:
  // Time in which this process itself was stopped does not count against the others.
  void listen() {
    std::vector<pollfd> lines;
    for (Worker& worker : workers_) {
      if (!worker.child.line().is_closed()) {
        lines.push_back({worker.child.line().number(), POLLIN, 0});
      }
    }
    const auto before = std::chrono::steady_clock::now();
    ::poll(lines.data(), lines.size(), 100);
    now_s_ += std::min(to_seconds(std::chrono::steady_clock::now() - before), 0.5);
    for (Worker& worker : workers_) {
      for (const Event& event : worker.child.line().receive()) hear(worker, event);
    }
  }

  void hear(Worker& worker, const Event& event) {
    worker.heard_at = now_s_;
    if (event.kind == EventKind::beat) {
      const auto beat = decode<Beat>(event.body);
      if (beat.progress != worker.beat.progress) moved_at_ = now_s_;
      worker.beat = beat;
    } else if (event.kind == EventKind::done) {
      worker.is_done = true;
    } else if (event.kind == EventKind::failure) {
      const auto failure = decode<Failure>(event.body);
      const bool is_worded = worker.rank < 0 || failure.cause == Cause::bad_input;
      fail({failure.cause, is_worded ? failure.text : worker.name + " " + failure.text,
            worker.rank < 0 ? failure.rank : worker.rank});
    } else {
      on_event_(event);
    }
  }

  void fail(const Failure& failure) {
    if (failure.cause != Cause::lost_peer) {
      if (!failure_) failure_ = failure;
    } else if (!symptom_) {
      symptom_ = {failure, now_s_};
    }
  }

  void check(Worker& worker) {
    if (worker.is_done) return;
    if (const std::optional<std::string> ending = worker.child.ending()) {
      for (const Event& event : worker.child.line().receive()) hear(worker, event);
      fail({Cause::killed, worker.name + " " + *ending, worker.rank});
    } else if (worker.heard_at && now_s_ - *worker.heard_at > silence_share * timeout_s_) {
      fail({Cause::frozen,
            fmt::format("{} is frozen: it has been silent for {:.0f} s, and was {}", worker.name,
                        now_s_ - *worker.heard_at, worker.beat.activity),
            worker.rank});
    }
  }

  void check_job() {
    if (symptom_) {
      if (!failure_ && now_s_ - symptom_->second > symptom_grace_s) failure_ = symptom_->first;
      return;
    }

    // Those who wait are held up by those who do not.
    const auto is_busy = [](const Worker& worker) {
      return worker.rank >= 0 && !worker.is_done && !worker.beat.is_waiting;
    };
    const auto busy = std::ranges::find_if(workers_, is_busy);
    // The launcher that can name the rank speaks before the others would.
    const double share = busy != workers_.end() ? stall_share - 0.15 : stall_share;
    if (now_s_ - moved_at_ <= share * timeout_s_) return;
    const Worker& named = busy != workers_.end() ? *busy
                          : liaison_ != nullptr  ? *liaison_
                                                 : workers_.front();
    fail({Cause::stalled,
          fmt::format(
              "nothing has moved for {:.0f} s: {} is {}. If that is only slow, raise --timeout",
              now_s_ - moved_at_, named.name, named.heard_at ? named.beat.activity : "starting"),
          named.rank});
  }

  void tell_liaison() {
    if (liaison_ == nullptr || now_s_ - told_at_ < 0.1) return;
    told_at_ = now_s_;
    Beat sum;
    bool are_done = true;
    for (const Worker& worker : workers_) {
      if (worker.rank < 0) continue;
      sum.progress += worker.beat.progress;
      are_done = are_done && worker.is_done;
    }
    liaison_->child.line().offer(are_done ? Event{EventKind::done}
                                          : Event{EventKind::beat, encode(sum)});
  }

  void spread(Failure failure) {
    failure.text.resize(std::min<std::size_t>(failure.text.size(), 4000));
    liaison_->child.line().offer({EventKind::failure, encode(failure)});
    // One that has not spoken yet is still loading.
    double until = now_s_ + farewell_s;
    const double latest = now_s_ + (1 - stall_share) * timeout_s_;
    while (!liaison_->is_done && !liaison_->child.ending() && now_s_ < std::min(until, latest)) {
      if (!liaison_->heard_at) until = now_s_ + farewell_s;
      listen();
    }
  }

  double timeout_s_;
  const std::function<void(const Event&)>& on_event_;
  std::list<Worker> workers_;
  Worker* liaison_ = nullptr;
  double now_s_ = 0;
  double moved_at_ = 0;
  double told_at_ = 0;
  std::optional<Failure> failure_;
  std::optional<std::pair<Failure, double>> symptom_;
};

}  // namespace

const Names<Cause>& names_of(Cause /*tag*/) {
  using enum Cause;
  static const Names<Cause> names{{bad_input, "bad_input"}, {out_of_memory, "out_of_memory"},
                                  {killed, "killed"},       {frozen, "frozen"},
                                  {stalled, "stalled"},     {error, "error"},
                                  {lost_peer, "lost_peer"}};
  return names;
}

std::optional<Failure> supervise(const std::string& program, Order order,
                                 const std::vector<Member>& members,
                                 const std::function<void(const Event&)>& on_event) {
  Supervisor supervisor(order.timeout_s, on_event);
  supervisor.start(program, std::move(order), members);
  std::optional<Failure> failure = supervisor.run();
  if (failure && failure->cause == Cause::bad_input) throw InputError::worded(failure->text);
  return failure;
}

}  // namespace pipeplan
