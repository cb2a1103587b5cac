// The norms' usual forward kernel. A block does its rows, or its segment of one, and ends.
#pragma once

#include "norm_forward_steps.cuh"
#include "row_share.cuh"
#include "segment_exchange.cuh"

namespace fusedops::cuda::by_rows {

constexpr int kMaxThreads = 1024;
constexpr int kMaxRegisters = 64;         // that so many threads can have
constexpr int kMaxClusterWidth = 262144;  // the most float32 values that a cluster can hold

// LayerNorm of 16-bit values has the most to do for each byte, and needs the most registers.
template <typename T, bool kCentered>
constexpr bool kIsHeavy = kCentered && sizeof(T) == 2;

// When a thread loads its parameters. The sooner, the more waits overlap, but the more registers it
// takes.
enum class Timing {
  kWithInput,
  kAroundSums,  // the weight before them, and the bias after
  kAfterSums,
  kOneByOne,  // each piece's just before its output
};

// Each group asks the L2 cache for the rows of a later one. That keeps the memory busy while the
// blocks on a multiprocessor wait for their sums.
struct Lookahead {
  uint32_t groups = 0;  // how much later
  uint32_t end = 0;     // no group from here on is prefetched
  uint32_t block_bytes;
  int64_t group_bytes;

  __device__ void prefetch(const NormForward& args, uint32_t group, uint32_t segment) const {
    if (group >= end || threadIdx.x > 0 || threadIdx.y > 0) return;
    const int64_t start = (group * group_bytes + int64_t{segment} * block_bytes) & -kAlignment;
    prefetch_packs(static_cast<const char*>(args.input) + start, block_bytes);
    if (args.residual) prefetch_packs(static_cast<const char*>(args.residual) + start, block_bytes);
  }
};

// What the host works out for the kernel, which has no instructions to spare.
struct Pace {
  Lookahead ahead;
  bool prefetches_pieces;  // in a tiny matrix, each thread asks for its own before it waits
  bool evicts_input;       // so that the output can stay in the L2 cache
  bool lets_next_start;
};

// Evicting takes a second set of loads, which the other kernels are spared.
constexpr bool can_evict(Form form, int pack_size) {
  return form == Form::kInRuns && pack_size > 1;
}

template <typename T, Form kForm, int kSlots, int N>
__device__ auto load_input(const NormForward& args, Pace pace,
                           const RowShare<T, kForm, kSlots, N>& share, int64_t row) {
  if constexpr (can_evict(kForm, N)) {
    if (pace.evicts_input) return share.load_for_the_last_time(args.input, row);
  }
  return share.load(args.input, row);
}

template <typename Share, typename Values>
__device__ void add_residual(const NormForward& args, const Share& share, int64_t row, Values& x) {
  Values residual = share.load(args.residual, row);
  share.for_each_piece(row, [&](auto piece) {
    x[piece] = add(x[piece], residual[piece]);
    piece.store(args.sum, x[piece]);
  });
}

// A thread uses its values up to three times, so it widens them once if it has the registers.
template <typename T, int N, int kSlots>
__device__ auto widen_if_few(PerPiece<Pack<T, N>, Pack<T, 1>, kSlots> narrow) {
  if constexpr (N * kSlots > 16) {
    return narrow;
  } else {
    PerPiece<Floats<N>, Floats<1>, kSlots> wide;
#pragma unroll
    for (int slot = 0; slot < kSlots; ++slot) wide.packs[slot] = narrow.packs[slot].widen();
    wide.edge = narrow.edge.widen();
    return wide;
  }
}

template <typename T, bool kCentered, Form kForm, int kSlots, int N, Timing kTiming>
__device__ void normalize_rows(const NormForward& args, Pace pace, const RowTiling& tiling,
                               Meeting meeting) {
  const RowShare<T, kForm, kSlots, N> share(tiling);
  const int64_t row = share.first_row();
  SegmentExchange exchange(share.is_split() ? tiling.segments : 1, meeting);
  const Lookahead& ahead = pace.ahead;
  if (share.group() < ahead.groups) ahead.prefetch(args, share.group(), share.segment());
  if constexpr (N == 1 || kSlots < kMaxSlots) {
    if (pace.prefetches_pieces) share.prefetch_pieces(row, args.input, args.weight);
  }
  await_previous_kernel(pace.lets_next_start);

  auto input = load_input(args, pace, share, row);
  ahead.prefetch(args, share.group() + ahead.groups, share.segment());

  decltype(input) weight, bias;
  const auto load_weight = [&](auto piece) {
    weight[piece] = share.load_parameter(args.weight, piece);
  };
  const auto load_bias = [&](auto piece) {
    bias[piece] = {};
    if (kCentered && args.bias) bias[piece] = share.load_parameter(args.bias, piece);
  };
  const auto load_parameters = [&](auto piece) {
    load_weight(piece);
    load_bias(piece);
  };
  if constexpr (kTiming == Timing::kWithInput) share.for_each_piece(row, load_parameters);
  if (args.residual) add_residual(args, share, row, input);
  if constexpr (kTiming == Timing::kAroundSums) share.for_each_piece(row, load_weight);
  auto x = widen_if_few(input);

  RowReducer reducer(share.kFewestThreads);
  Divisor width(share.positions());
  Moments moments = {};
  if (!share.is_split() || meeting.pass != Pass::kSecond) {
    moments = segment_moments<T, kCentered>(width, reducer, [&](auto visit) {
      share.for_each_piece(row, [&](auto piece) { visit(x[piece].widen()); });
    });
  }
  // LayerNorm's two parameters would spill if they had to last through the exchange.
  constexpr bool kAfterSums = kTiming == Timing::kAfterSums;
  if constexpr (kAfterSums && !kCentered) share.for_each_piece(row, load_parameters);
  if (share.is_split()) {
    const Floats<2>* segments =
        exchange.share({moments.mean, moments.squares}, share.segment(), row);
    if (meeting.pass == Pass::kFirst) return;
    width = Divisor(args.width);
    moments = merge(segments, tiling, width, kCentered,
                    [&](auto term) { return sum_of_terms<1>(tiling.segments, term); });
  }

  const RowStatistics statistics = statistics_of(args, moments, width);
  if (threadIdx.x == 0 && share.segment() == 0 && row < args.rows) {
    store_statistics<kCentered>(args, row, statistics);
  }
  if constexpr (kTiming == Timing::kAroundSums) share.for_each_piece(row, load_bias);
  if constexpr (kAfterSums && kCentered) share.for_each_piece(row, load_parameters);
  const Normalizer normalize(args, statistics);
  share.for_each_piece(row, [&](auto piece) {
    if constexpr (kTiming == Timing::kOneByOne) {
      // The compiler would otherwise make a copy of this loop for a missing bias, and spill in it.
      if constexpr (kCentered) asm volatile("" ::: "memory");
      load_parameters(piece);
    }
    piece.store(args.output, normalize(x[piece].widen(), weight[piece], bias[piece]));
  });
}

// The fewer registers, the more threads a multiprocessor holds. The counts are those that sm_90 can
// do with; elsewhere a kernel has all that its largest block allows.
#if __CUDA_ARCH__ == 900 && CUDART_VERSION >= 12040
#define FUSEDOPS_MAX_REGISTERS(count) __maxnreg__(count)
#else
#define FUSEDOPS_MAX_REGISTERS(count) __launch_bounds__(kMaxThreads)
#endif

template <typename T, bool kCentered, Form kForm, int kSlots, int N, Timing kTiming, int kRegisters>
__global__ void FUSEDOPS_MAX_REGISTERS(kRegisters)
    norm_forward(const NormForward args, const Pace pace, const RowTiling tiling,
                 const Meeting meeting) {
  constexpr bool kIsGeneral = N > 1 && (may_split(kForm) || kSlots == 2);
  if (kOmitsExtras && !kIsGeneral) return __trap();
  normalize_rows<T, kCentered, kForm, kSlots, N, kTiming>(args, pace, tiling, meeting);
}

// A kernel that can't add a residual needs fewer registers, or can load its parameters sooner.
template <typename T, bool kCentered, Form kForm, Timing kTiming, int kRegisters>
__global__ void FUSEDOPS_MAX_REGISTERS(kRegisters)
    norm_forward_without_residual(NormForward args, const Pace pace, const RowTiling tiling,
                                  Meeting) {
  if (kOmitsExtras) return __trap();
  args.residual = nullptr;
  normalize_rows<T, kCentered, kForm, kMaxSlots, kFullPack<T>, kTiming>(args, pace, tiling, {});
}

#if __CUDA_ARCH__ >= 900 && __CUDA_ARCH__ < 1100
constexpr bool kHolds2048Threads = true;  // on a multiprocessor
#else
constexpr bool kHolds2048Threads = false;
#endif

// Clusters wait long for their sums, so a multiprocessor should hold as much of the rows as it can.
// This kernel does nothing but clusters without a residual, and so gets by on 32 registers, or 40.
template <typename T, bool kCentered, bool kNeeds40 = kIsHeavy<T, kCentered>>
__global__ void __launch_bounds__(kNeeds40 ? kMaxThreads / 2 : kMaxThreads,
                                  kHolds2048Threads ? 2 + kNeeds40 : 1)
    lean_norm_forward(NormForward args, const Pace pace, const RowTiling tiling, Meeting) {
  if (kOmitsExtras) return __trap();
  args.residual = nullptr;
  normalize_rows<T, kCentered, Form::kSplit, kMaxSlots, kFullPack<T>, Timing::kOneByOne>(
      args, pace, tiling, {});
}

}  // namespace fusedops::cuda::by_rows
