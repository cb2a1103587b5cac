// The norms' forward pass: a kernel for plain rows, one for any rows, and the choice of a kernel.
#include "norm_forward_by_columns.cuh"
#include "norm_forward_steps.cuh"
#include "row_share.cuh"
#include "walk_plan.cuh"

namespace fusedops::cuda {
namespace {

constexpr int kFewSlots = 2;
constexpr int kElementSlots = 8;  // of a plain kernel that moves a ragged row element by element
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
  if (threadIdx.x > 0 || threadIdx.y > 0 || first_row >= args.rows) return;
  const uint32_t row_bytes = tiling.packs * kAlignment;
  const uint32_t bytes = min(args.rows - first_row, int64_t{blockDim.y}) * row_bytes;
  prefetch_packs(static_cast<const char*>(args.input) + first_row * row_bytes, bytes);
  if (args.residual) {
    prefetch_packs(static_cast<const char*>(args.residual) + first_row * row_bytes, bytes);
  }
}

// A block does its rows and ends. It also prefetches those of the block `ahead` places later, which
// keeps the memory busy while the blocks on a multiprocessor wait for their sums.
template <typename T, bool kCentered, int kSlots, int N>
__global__ void __launch_bounds__(kMaxPlainThreads)
    norm_forward_plain(const NormForward args, const RowTiling tiling, uint32_t ahead) {
  const RowShare<T, Form::kPlain, kSlots, N> share(tiling);
  const int64_t row = share.first_row();
  if (is_small_grid()) {
    share.prefetch_pieces(row, args.input, args.weight);
  } else if (N > 1 && blockIdx.x < ahead) {
    prefetch_block(args, tiling, blockIdx.x);
  }
  await_previous_kernel();

  auto x = share.load(args.input, row);
  if constexpr (N > 1) prefetch_block(args, tiling, blockIdx.x + ahead);
  // With few slots there are registers to spare, so all the waits for memory can overlap.
  constexpr bool kResidualFirst = kSlots == kMaxSlots;
  const auto add_any_residual = [&] {
    if (args.residual) add_residual(args, share, row, x, share.load(args.residual, row));
  };
  if constexpr (kResidualFirst) add_any_residual();
  decltype(x) weight = share.load_parameter(args.weight), bias = {};
  if constexpr (kCentered) bias = share.load_parameter(args.bias);
  if constexpr (!kResidualFirst) add_any_residual();

  RowReducer reducer;
  const Divisor width(share.positions());
  const Moments moments = segment_moments<T, kCentered>(width, reducer, [&](auto visit) {
    share.for_each_piece(row, [&](auto piece) { visit(x[piece].widen()); });
  });
  const RowStatistics statistics = statistics_of(args, moments, width);
  share.for_each_piece(row, [&](auto piece) {
    piece.store(args.output, normalize(args, statistics, x[piece], weight[piece], bias[piece]));
  });
  if (threadIdx.x == 0 && row < args.rows) store_statistics(args, row, statistics);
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
      moments = merge<kCentered>(segments, tiling, width,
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

template <typename T, bool kCentered, int kSlots, int N>
cudaError_t launch_plain(const NormForward& args, int slots, const Gpu& gpu, Queue& queue) {
  constexpr int kBytesAhead = 32 << 10;  // for each multiprocessor
  RowTiling tiling(args.rows, args.width, N);
  tiling.divide_row(slots, kMaxPlainThreads);
  tiling.stack_rows(kStackThreads / tiling.block.x);
  tiling.cover_rows();
  const int64_t block_bytes = tiling.block.y * args.width * sizeof(T) * (args.residual ? 2 : 1);
  const int ahead = ceil_div(kBytesAhead * gpu.multiprocessors, block_bytes);
  return start(norm_forward_plain<T, kCentered, kSlots, N>, {dim3(tiling.groups), tiling.block},
               queue, args, tiling, ahead);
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
  if (packs_each <= 2048 && tiling.fits(kFewSlots, kMaxPlainThreads)) return kFewSlots;
  return tiling.packs <= 16 ? kFewSlots : kMaxSlots;
}

// Returns how many single elements of a ragged row a thread should take, or zero to move it in
// packs. Packs pay once there are many, and the edge is a small part of the row.
int element_slots(const RowTiling& tiling, int multiprocessors) {
  constexpr int kSmallSlots = kElementSlots / 2;
  const bool is_small = tiling.rows * tiling.width / multiprocessors <= 2048;
  if (is_small && tiling.width <= kSmallSlots * kMaxPlainThreads) return kSmallSlots;
  return tiling.packs < 12 ? kElementSlots : 0;
}

// A cluster has too few multiprocessors for such rows.
template <typename T>
bool suits_columns(const RowTiling& tiling, int multiprocessors) {
  return has_few_rows(tiling, multiprocessors) && tiling.packs > 16384 &&
         by_columns::can_hold<T, kFullPack<T>>(tiling.rows, tiling.width);
}

template <typename T, bool kCentered>
cudaError_t choose_and_launch(const NormForward& args, const Gpu& gpu, Queue& queue) {
  constexpr int N = kFullPack<T>;
  const int multiprocessors = gpu.multiprocessors;
  const RowTiling tiling(args.rows, args.width, N);

  if (tiling.edge > 0) {
    if (const int slots = element_slots(tiling, multiprocessors)) {
      return launch_plain<T, kCentered, kElementSlots, 1>(args, slots, gpu, queue);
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
