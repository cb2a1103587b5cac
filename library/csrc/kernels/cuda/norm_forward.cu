// The norms' forward pass: a kernel for plain rows, one for any rows, and the choice of a kernel.
#include "norm_forward_by_columns.cuh"
#include "norm_forward_steps.cuh"
#include "row_share.cuh"
#include "walk_plan.cuh"

namespace fusedops::cuda {
namespace {

constexpr int kFewSlots = 2;
constexpr int kElementSlots = 8;  // of a plain kernel that moves a ragged row element by element
constexpr int kFewRows = 64;      // more would queue to prefetch the same lines of the weight
constexpr int kMaxPlainThreads = 1024;
constexpr int kMaxGeneralThreads = 512;  // leaves 128 registers a thread
constexpr int kStackThreads = 128;       // rows that need fewer share a block

template <typename Share, typename Values>
__device__ void add_residual(const NormForward& args, const Share& share, int64_t row, Values& x,
                             Values residual) {
  share.for_each_piece(row, [&](auto piece) {
    x[piece] = add(x[piece], residual[piece]);
    piece.store(args.sum, x[piece]);
  });
}

// Asks the L2 cache for the rows of one of a plain kernel's blocks.
__device__ void prefetch_block(const NormForward& args, const RowTiling& tiling, uint32_t block) {
  const int64_t first_row = int64_t{block} * blockDim.y;
  const uint32_t row_bytes = tiling.packs * kAlignment;
  const uint32_t bytes = min(args.rows - first_row, int64_t{blockDim.y}) * row_bytes;
  prefetch_packs(static_cast<const char*>(args.input) + first_row * row_bytes, bytes);
  if (args.residual) {
    prefetch_packs(static_cast<const char*>(args.residual) + first_row * row_bytes, bytes);
  }
}

// What the host works out for a plain kernel, which has no instructions to spare.
struct Pace {
  // Each block prefetches the rows of the one this many places later. That keeps the memory busy
  // while the blocks on a multiprocessor wait for their sums.
  uint32_t ahead;
  bool lets_next_start;
};

// When a plain kernel loads its parameters. The sooner, the more waits overlap, but the more
// registers it takes.
enum ParameterTiming { kWithInput, kAfterSums, kOneByOne };

template <typename T, bool kCentered, int kSlots>
constexpr ParameterTiming parameter_timing() {
  if (kSlots != kMaxSlots) return kWithInput;
  return kCentered && sizeof(T) == 2 ? kOneByOne : kAfterSums;
}

// A block does its rows and ends.
template <typename T, bool kCentered, int kSlots, int N>
__global__ void __launch_bounds__(kMaxPlainThreads)
    norm_forward_plain(const NormForward args, const RowTiling tiling, const Pace pace) {
  const RowShare<T, Form::kPlain, kSlots, N> share(tiling);
  const int64_t row = share.first_row();
  const bool prefetches = N > 1 && threadIdx.x == 0 && threadIdx.y == 0;
  if (prefetches && blockIdx.x < pace.ahead) prefetch_block(args, tiling, blockIdx.x);
  if (N == 1 && args.rows <= kFewRows) share.prefetch_pieces(row, args.input, args.weight);
  await_previous_kernel(pace.lets_next_start);

  auto x = share.load(args.input, row);
  if (prefetches && blockIdx.x + pace.ahead < gridDim.x) {
    prefetch_block(args, tiling, blockIdx.x + pace.ahead);
  }

  decltype(x) weight, bias;
  const auto load_parameters = [&](auto piece) {
    weight[piece] = piece.load_parameter(args.weight);
    bias[piece] = {};
    if (kCentered && args.bias) bias[piece] = piece.load_parameter(args.bias);
  };
  constexpr ParameterTiming kTiming = parameter_timing<T, kCentered, kSlots>();
  if constexpr (kTiming == kWithInput) share.for_each_piece(load_parameters);
  if (args.residual) add_residual(args, share, row, x, share.load(args.residual, row));

  RowReducer reducer;
  const Divisor width(share.positions());
  const Moments moments = segment_moments<T, kCentered>(width, reducer, [&](auto visit) {
    share.for_each_piece(row, [&](auto piece) { visit(x[piece].widen()); });
  });
  const RowStatistics statistics = statistics_of(args, moments, width);
  if (threadIdx.x == 0 && row < args.rows) store_statistics(args, row, statistics);
  if constexpr (kTiming == kAfterSums) share.for_each_piece(row, load_parameters);
  share.for_each_piece(row, [&](auto piece) {
    if constexpr (kTiming == kOneByOne) load_parameters(piece);
    piece.store(args.output, normalize(args, statistics, x[piece], weight[piece], bias[piece]));
  });
}

// Parameters cost more here: a ragged row has to shift them, and a split row's are too large for
// the L1 cache. So a block loads them once and walks down the rows, fetching one row ahead.
template <typename T, bool kCentered>
__global__ void __launch_bounds__(kMaxGeneralThreads)
    norm_forward_general(const NormForward args, const RowTiling tiling, const Meeting meeting) {
  using Share = RowShare<T, Form::kGeneral>;
  const Share share(tiling);
  SegmentExchange exchange(tiling.segments, meeting);
  share.prefetch_row(args.input, share.first_row());
  await_previous_kernel();

  typename Share::Values next_x, next_residual;
  const auto request = [&](int64_t row) {
    next_x = share.load(args.input, row);
    if (args.residual) next_residual = share.load(args.residual, row);
  };
  request(share.first_row());

  typename Share::Values weight = share.load_parameter(args.weight), bias = {};
  if constexpr (kCentered) bias = share.load_parameter(args.bias);
  RowReducer reducer;
  const Divisor width(args.width), segment_width(share.positions());

  for (int64_t row = share.first_row(); share.block_has_work(row); row += share.stride()) {
    auto x = next_x;
    if (args.residual) add_residual(args, share, row, x, next_residual);
    request(row + share.stride());
    // Only RMSNorm's clusters are quick enough to run out of loads.
    if (!kCentered && share.is_split() && meeting.pass == Pass::kOnly) {
      share.prefetch_row(args.input, row + 2 * share.stride());
    }

    Moments moments = {};
    if (meeting.pass != Pass::kSecond) {
      moments = segment_moments<T, kCentered>(segment_width, reducer, [&](auto visit) {
        share.for_each_piece(row, [&](auto piece) { visit(x[piece].widen()); });
      });
    }
    if (share.is_split()) {
      const Floats<2>* segments =
          exchange.share({moments.mean, moments.squares}, share.segment(), row);
      if (meeting.pass == Pass::kFirst) continue;
      moments = merge(segments, tiling, width, kCentered,
                      [&](auto term) { return sum_of_terms<1>(tiling.segments, term); });
    }

    const RowStatistics statistics = statistics_of(args, moments, width);
    if (threadIdx.x == 0 && share.segment() == 0 && row < args.rows) {
      store_statistics(args, row, statistics);
    }
    share.for_each_piece(row, [&](auto piece) {
      if constexpr (kCentered) {  // both parameters, widened, would spill
        weight[piece].keep_narrow();
        bias[piece].keep_narrow();
      }
      piece.store(args.output, normalize(args, statistics, x[piece], weight[piece], bias[piece]));
    });
  }
}

Pace choose_pace(const RowTiling& tiling, int64_t block_bytes, const Gpu& gpu) {
  constexpr int kBytesAhead = 24 << 10;  // for each multiprocessor
  const uint32_t ahead = ceil_div(kBytesAhead * gpu.multiprocessors, block_bytes);
  const bool is_small = is_small_grid(dim3(tiling.groups), tiling.block);
  // After many waves of blocks, the next kernel's prefetches fill the last wave's gaps.
  const bool has_many_waves = tiling.pack_size > 1 && tiling.groups > 5 * ahead;
  return {ahead, is_small || has_many_waves};
}

template <typename T, bool kCentered, int kSlots, int N>
cudaError_t launch_plain(const NormForward& args, int slots, const Gpu& gpu, Queue& queue) {
  RowTiling tiling(args.rows, args.width, N);
  tiling.divide_row(slots, kMaxPlainThreads);
  tiling.stack_rows(kStackThreads / tiling.block.x);
  tiling.cover_rows();
  const int64_t block_bytes = tiling.block.y * args.width * sizeof(T) * (args.residual ? 2 : 1);
  return start(norm_forward_plain<T, kCentered, kSlots, N>, {dim3(tiling.groups), tiling.block},
               queue, args, tiling, choose_pace(tiling, block_bytes, gpu));
}

using Walk = RowLaunch<void (*)(NormForward, RowTiling, Meeting)>;

cudaError_t start(const Walk& walk, NormForward args, Queue& queue) {
  if (!walk.two_passes) return walk.start({}, queue, args);

  Floats<2>* sums = walk.allocate_sums(queue);
  FUSEDOPS_TRY(walk.start({Pass::kFirst, sums}, queue, args));
  if (args.residual) {  // the first pass has added it
    args.input = args.sum;
    args.residual = nullptr;
  }
  return walk.start({Pass::kSecond, sums}, queue, args);
}

// A small matrix takes as long as one thread does, so there a thread gets less to do. So it does in
// a narrow row, where a warp's load would otherwise be scattered in bits of 16 or 32 bytes.
int plain_slots(const RowTiling& tiling, int multiprocessors) {
  const int64_t packs_each = tiling.rows * tiling.packs / multiprocessors;
  if (packs_each <= 256 && tiling.fits(1, kStackThreads)) return 1;
  if (packs_each <= 2048 && tiling.fits(kFewSlots, kMaxPlainThreads / 2)) return kFewSlots;
  return tiling.packs <= 16 ? kFewSlots : kMaxSlots;
}

// Whether to move ragged rows element by element. Packs pay in a large matrix, once the edge is a
// small part of a row.
bool suits_elements(const RowTiling& tiling, int multiprocessors) {
  const bool is_small = tiling.rows * tiling.width / multiprocessors <= 2048;
  return tiling.packs < 12 || (is_small && tiling.width <= kElementSlots * kMaxPlainThreads);
}

// Two launches pay if the rows are few, and so wide that a cluster has too few blocks for them.
template <typename T>
bool suits_columns(const RowTiling& tiling, int multiprocessors) {
  const int64_t packs = std::max<int64_t>(tiling.rows, 8) * tiling.packs;
  return tiling.rows * 4 <= multiprocessors && packs >= 131072 &&
         by_columns::can_hold<T, kFullPack<T>>(tiling.rows, tiling.width);
}

template <typename T, bool kCentered>
cudaError_t choose_and_launch(const NormForward& args, const Gpu& gpu, Queue& queue) {
  constexpr int N = kFullPack<T>;
  const int multiprocessors = gpu.multiprocessors;
  const RowTiling tiling(args.rows, args.width, N);

  if (tiling.edge > 0) {
    if (suits_elements(tiling, multiprocessors)) {
      return launch_plain<T, kCentered, kElementSlots, 1>(args, kElementSlots, gpu, queue);
    }
  } else if (suits_columns<T>(tiling, multiprocessors)) {
    return by_columns::launch<T>(args, gpu, queue);
  } else if (tiling.fits(kMaxSlots, kMaxPlainThreads) &&
             !is_worth_spreading(tiling, multiprocessors)) {
    const int slots = plain_slots(tiling, multiprocessors);
    return slots <= kFewSlots ? launch_plain<T, kCentered, kFewSlots, N>(args, slots, gpu, queue)
                              : launch_plain<T, kCentered, kMaxSlots, N>(args, slots, gpu, queue);
  }

  return plan_walk(
      tiling, {multiprocessors, kMaxSlots, kMaxGeneralThreads, kStackThreads},
      [](const RowTiling& chosen) {
        return Walk{norm_forward_general<T, kCentered>, Form::kGeneral, chosen};
      },
      [&](const Walk& walk) { return start(walk, args, queue); });
}

}  // namespace

cudaError_t run(const NormForward& args, Queue& queue) {
  Gpu gpu;
  FUSEDOPS_TRY(current_gpu(&gpu));
  return with_element_type(args.dtype, [&](auto element) {
    using T = decltype(element);
    return args.centered ? choose_and_launch<T, true>(args, gpu, queue)
                         : choose_and_launch<T, false>(args, gpu, queue);
  });
}

}  // namespace fusedops::cuda
