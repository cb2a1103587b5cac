// The CPU kernels. Sizes must be positive. No result depends on the number of threads.
#pragma once

#include <functional>

#include "../activation.h"
#include "../norm.h"

namespace fusedops::cpu {

// The caller's thread pool: runs `task(begin, end)` on pieces of [0, count), each at least `grain`.
using RangeTask = std::function<void(int64_t begin, int64_t end)>;
using ParallelFor = void (*)(int64_t count, int64_t grain, const RangeTask& task);

void run(const NormForward& args, ParallelFor parallel_for);
void run(const NormBackward& args, ParallelFor parallel_for);
void run(const ActivationForward& args, ParallelFor parallel_for);
void run(const ActivationBackward& args, ParallelFor parallel_for);
void run(const ChannelBiasRelu& args, ParallelFor parallel_for);

}  // namespace fusedops::cpu
