// The norms' backward pass: the kernel for many rows, and the choice of a kernel.
//
// One pass over the data yields all three gradients. The grid is persistent: a group of blocks
// walks a fixed set of rows and leaves float32 partial sums of the parameter gradients for
// `sum_columns`.
#include "column_fold.cuh"
#include "divisor.cuh"
#include "norm_backward_by_columns.cuh"
#include "norm_backward_few_rows.cuh"
#include "norm_gradient_terms.cuh"
#include "norm_prefetcher.cuh"
#include "row_reducer.cuh"
#include "walk_plan.cuh"

namespace fusedops::cuda {
namespace {

constexpr int kMaxThreads = 512;  // leaves 128 registers a thread; the accumulators take 64

template <bool kCentered>
using ParameterFold = ColumnFold<kCentered ? 2 : 1>;  // the weight's sums, then the bias's

// `partials` is [parameters, groups, width]. A lone group has none: it writes the gradients.
template <typename T, bool kCentered, typename Share, typename Accumulators>
__device__ void store_column_sums(const NormBackward& args, float* partials, int groups,
                                  const Share& share, Accumulators& sums, void* shared_memory) {
  ParameterFold<kCentered> fold(shared_memory, share.positions());
  share.for_each_piece([&](auto piece) {
    fold.put(0, piece.position, sums[piece].grad_weight);
    if constexpr (kCentered) fold.put(1, piece.position, sums[piece].grad_bias);
  });
  fold.add_rows();

  const int thread = threadIdx.y * blockDim.x + threadIdx.x, threads = blockDim.x * blockDim.y;
  const auto store = [&](int parameter, void* gradient, int position) {
    const float total = fold.template totals<1>(parameter, position)[0];
    const int64_t column = share.column_at(position);
    if (partials) {
      partials[(parameter * groups + share.group()) * args.width + column] = total;
    } else {
      Pack<T, 1>::narrow({total}).store(gradient, column);
    }
  };
#pragma unroll 2
  for (int position = thread; position < share.positions(); position += threads) {
    store(0, args.grad_weight, position);
    if (kCentered && args.grad_bias) store(1, args.grad_bias, position);
  }
}

template <typename T, bool kCentered, Form kForm>
__global__ void __launch_bounds__(kMaxThreads)
    norm_backward(const NormBackward args, float* partials, const RowTiling tiling,
                  const Meeting meeting) {
  extern __shared__ uint4 shared_memory[];
  const RowShare<T, kForm> share(tiling);
  SegmentExchange exchange(share.is_split() ? tiling.segments : 1, meeting);
  share.prefetch_row(args.input, share.first_row());
  share.prefetch_row(args.grad_output, share.first_row());
  await_previous_kernel();
  Prefetcher<T, kCentered, kForm> operands(args, share, shared_memory);
  RowReducer reducer;
  PerPiece<ColumnSums<kFullPack<T>>, ColumnSums<1>, kMaxSlots> column_sums = {};
  const Divisor width(args.width);

  for (int64_t row = share.first_row(); share.block_has_work(row); row += share.stride()) {
    operands.advance(row + share.stride());
    const RowStatistics statistics = operands.statistics();
    const auto terms_of = [&](auto piece) {
      return Terms<T, decltype(piece)::kSize, kCentered>(args, statistics, operands.weight(piece),
                                                         operands.get(operands.kInput, piece),
                                                         operands.get(operands.kGradOutput, piece));
    };

    Floats<2> sums = {};
    share.for_each_piece(row, [&](auto piece) {
      const auto terms = terms_of(piece);
      terms.add_to_row_sums(sums);
      terms.add_to_column_sums(column_sums[piece]);
    });
    sums = reducer.sum(sums);
    if (share.is_split()) {
      const Floats<2>* segments = exchange.share(sums, share.segment(), row);
      if (meeting.pass == Pass::kFirst) continue;
      sums = sum_of_terms<2>(tiling.segments, [&](int i) { return segments[i]; });
    }

    const Floats<2> averages = {width.divide(sums[0]), width.divide(sums[1])};
    share.for_each_piece(row, [&](auto piece) {
      auto grad = terms_of(piece).grad_input(statistics.rstd, averages);
      if (args.grad_sum) grad += operands.get(operands.kGradSum, piece).widen();
      piece.store(args.grad_input, Pack<T, decltype(piece)::kSize>::narrow(grad));
    });
  }
  if (share.is_split() && meeting.pass == Pass::kFirst) return;
  store_column_sums<T, kCentered>(args, partials, tiling.groups, share, column_sums, shared_memory);
}

using Launch = RowLaunch<void (*)(NormBackward, float*, RowTiling, Meeting)>;

template <typename T, bool kCentered>
Launch launch_for(const NormBackward& args, const RowTiling& tiling) {
  const int positions = tiling.segment_packs * tiling.pack_size + tiling.edge;
  const int shared_bytes = std::max(PrefetchRing::bytes(args, tiling.block),
                                    ParameterFold<kCentered>::bytes(positions, tiling.block.y));
  if (tiling.is_plain()) {
    return {norm_backward<T, kCentered, Form::kPlain>, Form::kPlain, tiling, shared_bytes};
  }
  return {norm_backward<T, kCentered, Form::kGeneral>, Form::kGeneral, tiling, shared_bytes};
}

cudaError_t start(const Launch& launch, const NormBackward& args, Queue& queue) {
  const int groups = launch.tiling.groups, parameters = args.grad_bias ? 2 : 1;
  float* partials = groups > 1 ? queue.scratch(parameters * groups * args.width) : nullptr;

  Meeting meeting;
  if (launch.two_passes) {
    meeting = {Pass::kFirst, launch.allocate_sums(queue)};
    NormBackward sums_only = args;
    sums_only.grad_sum = nullptr;
    FUSEDOPS_TRY(launch.start(meeting, queue, sums_only, partials));
    meeting.pass = Pass::kSecond;
  }
  FUSEDOPS_TRY(launch.start(meeting, queue, args, partials));
  if (!partials) return cudaSuccess;
  return sum_columns(partials, groups, args.width, args.dtype, {args.grad_weight, args.grad_bias},
                     queue);
}

// A small matrix takes as long as one thread does, so there a thread gets less to do. So it does in
// a narrow row, where a warp's load would otherwise be scattered in bits of 16 or 32 bytes.
int choose_slots(const RowTiling& tiling, int multiprocessors) {
  const int64_t packs_each = tiling.rows * tiling.packs / multiprocessors;
  if (packs_each <= 256) return 1;
  return packs_each <= 512 || tiling.packs <= 16 ? 2 : kMaxSlots;
}

template <typename T, bool kCentered>
cudaError_t launch_walk(const NormBackward& args, const Gpu& gpu, Queue& queue) {
  const RowTiling tiling(args.rows, args.width, kFullPack<T>);
  const int warps_that_fit = gpu.shared_limit / PrefetchRing::bytes(args, kWarpSize);
  const int threads = std::min(kMaxThreads, warps_that_fit * kWarpSize);
  return plan_walk(
      tiling, {gpu.multiprocessors, choose_slots(tiling, gpu.multiprocessors), threads},
      [&](const RowTiling& chosen) { return launch_for<T, kCentered>(args, chosen); },
      [&](const Launch& launch) { return start(launch, args, queue); });
}

// The largest matrix for which going down the columns, and reading it twice, beats a walk.
template <int N>
int64_t most_bytes_by_columns(int64_t width) {
  constexpr int kWidestOfFewSegments = 262144;  // every block adds up all the segments' sums
  if (N == 1 || width > kWidestOfFewSegments) return by_columns::kUsualMaxBytes;
  // A walk of few rows leaves large partial sums, and beyond a cluster's reach it reads twice too.
  const bool fits_a_cluster = width / N <= kMaxClusterBlocks * kMaxThreads * kMaxSlots;
  return fits_a_cluster ? 16 << 20 : 64 << 20;
}

// N is 1 if the rows are ragged, which the kernels for few rows then move element by element.
template <typename T, int N>
cudaError_t choose_and_launch(const NormBackward& args, const Gpu& gpu, Queue& queue) {
  if (few_rows::can_hold<N>(args, gpu)) return few_rows::launch<T, N>(args, queue);
  // A cluster is quicker on a single ragged row, where it leaves no partial sums.
  const bool is_left_to_clusters = N == 1 && args.rows == 1;
  const int64_t max_bytes = most_bytes_by_columns<N>(args.width);
  const bool fits_columns = by_columns::can_hold<T, N>(args.rows, args.width, max_bytes);
  if (has_extras(gpu) && fits_columns && !is_left_to_clusters) {
    return by_columns::launch<T, N>(args, gpu, queue);
  }
  return args.centered ? launch_walk<T, true>(args, gpu, queue)
                       : launch_walk<T, false>(args, gpu, queue);
}

}  // namespace

cudaError_t run(const NormBackward& args, Queue& queue) {
  Gpu gpu;
  FUSEDOPS_TRY(current_gpu(&gpu));
  return with_element_type(args.dtype, [&](auto element) {
    using T = decltype(element);
    return args.width % kFullPack<T> == 0 ? choose_and_launch<T, kFullPack<T>>(args, gpu, queue)
                                          : choose_and_launch<T, 1>(args, gpu, queue);
  });
}

}  // namespace fusedops::cuda
