#pragma once

#include "executor/rank.h"

namespace pipeplan {

// Each is one rank's part of a command. Rank 0 reports for all.
void train(const Workplace& place);
void validate(const Workplace& place);

// Refuses a job whose launchers were given different plans, files or flags.
void check_agreement(const Workplace& place);

// From --init, or random. A base model has no adapters, so those are always random.
Filler initial_weights(const Workplace& place, bool stirs_adapters);

RankReport memory_report(const Device& device);
void send_report(const Workplace& place, const RankReport& own, JobReport report = {});

}  // namespace pipeplan
