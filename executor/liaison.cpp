#include "executor/liaison.h"

#include "launch/meeting.h"
#include "launch/supervisor.h"
#include "runtime/mesh.h"

namespace pipeplan {
namespace {

constexpr std::chrono::milliseconds round_time{50};

class Liaison {
 public:
  Liaison(const Order& order, Store store, Pulse& pulse)
      : meeting_(order.meeting),
        silent_rounds_(static_cast<int>(silence_share * order.timeout_s / to_seconds(round_time))),
        store_(std::move(store)),
        pulse_(pulse),
        // The first watches all the others, and they watch the first.
        watched_(meeting_.launcher == 0 ? meeting_.launchers : 1) {}

  void run() {
    while (!store_->check({"failure"}) && store_->add("done", 0) < meeting_.launchers) {
      for (const Event& event : pulse_.receive()) pass_on(event);
      store_->add(beat_key(meeting_.launcher), 1);
      watch();
      const std::int64_t progress = store_->add("progress", 0);
      if (std::exchange(all_progress_, progress) != progress) pulse_.advance();
      std::this_thread::sleep_for(round_time);
    }
    if (store_->check({"failure"})) pulse_.send(EventKind::failure, store_->get_to_str("failure"));
    // The store must stay until the others have read how the job ended.
    for (int rounds = 0; meeting_.serves && rounds < 40; ++rounds) {
      if (store_->add("left", 0) == meeting_.launchers - 1) break;
      std::this_thread::sleep_for(round_time);
    }
  }

 private:
  struct Watched {
    std::int64_t beats = 0;
    int silent_rounds = 0;
  };

  static std::string beat_key(int launcher) { return c10::str("beats of ", launcher); }

  // The first failure is the one that counts.
  void publish(const std::string& failure) {
    store_->compareSet("failure", std::vector<std::uint8_t>{},
                       std::vector<std::uint8_t>(failure.begin(), failure.end()));
  }

  void pass_on(const Event& event) {
    if (event.kind == EventKind::failure) publish(event.body);
    if (event.kind == EventKind::done && !std::exchange(is_done_, true)) store_->add("done", 1);
    if (event.kind != EventKind::beat) return;
    const std::int64_t progress = decode<Beat>(event.body).progress;
    store_->add("progress", progress - std::exchange(own_progress_, progress));
  }

  void watch() {
    std::vector<std::string> absent;
    for (int launcher = 0; launcher < std::ssize(watched_); ++launcher) {
      Watched& other = watched_[launcher];
      const std::int64_t beats = store_->add(beat_key(launcher), 0);
      other = {beats, beats == other.beats ? other.silent_rounds + 1 : 0};
      const std::string name = launcher_name(meeting_, launcher);
      if (beats == 0) absent.push_back(name);
      if (beats > 0 && other.silent_rounds > silent_rounds_) {
        publish(encode(Failure{Cause::frozen,
                               name + " has stopped answering: it is frozen, dead or cut off"}));
      }
    }
    const std::string others =
        meeting_.launcher == 0 ? "the other nodes" : launcher_name(meeting_, 0) + " and any others";
    const std::string activity =
        "waiting for " + (absent.empty() ? others : join(absent) + " to start");
    if (activity != pulse_.activity()) pulse_.begin(activity);
  }

  const Meeting& meeting_;
  int silent_rounds_;
  Store store_;
  Pulse& pulse_;
  std::vector<Watched> watched_;
  std::int64_t own_progress_ = 0;
  std::int64_t all_progress_ = 0;
  bool is_done_ = false;
};

}  // namespace

void liaise(const Order& order, Pulse& pulse) {
  const Meeting& meeting = order.meeting;
  const std::string first = launcher_name(meeting, 0);
  pulse.begin(
      c10::str("trying to reach ", first, " at ", printable(meeting.host), ":", meeting.port));
  const Store store = open_store(order);
  try {
    Liaison(order, store, pulse).run();
  } catch (const c10::DistError&) {
    throw LostPeer(first + " has gone: its rendezvous no longer answers");
  }
  try {
    if (!meeting.serves) store->add("left", 1);
  } catch (const c10::DistError&) {  // That was the last thing that the store waited for.
    return;
  }
}

}  // namespace pipeplan
