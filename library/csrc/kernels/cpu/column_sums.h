#pragma once

#include "kernels.h"
#include "rows.h"

namespace fusedops::cpu {

// Sums over rows, for parameter gradients. Rows are cut into chunks by the shape alone, each chunk
// has its own accumulators, and those are added in order: any thread count gives the same bits.
class ColumnSums {
 public:
  ColumnSums(int64_t rows, int64_t columns)
      : rows_(rows),
        columns_(columns),
        chunk_rows_(std::max({kMinChunkRows, row_grain(columns), ceil_div(rows, kMaxChunks)})),
        chunks_(ceil_div(rows, chunk_rows_)),
        partials_(chunks_ * columns) {}

  // Calls `task(first row, end row, accumulators)` for each chunk.
  template <typename Task>
  void accumulate(ParallelFor parallel_for, Task task) {
    parallel_for(chunks_, 1, [&](int64_t first_chunk, int64_t end_chunk) {
      for (int64_t chunk = first_chunk; chunk < end_chunk; ++chunk) {
        const int64_t begin = chunk * chunk_rows_;
        task(begin, std::min(begin + chunk_rows_, rows_), &partials_[chunk * columns_]);
      }
    });
  }

  // Writes the totals of `count` columns, starting at column `first`.
  void store(int64_t first, int64_t count, DType dtype, void* tensor) const {
    std::vector<double> totals(count);
    for (int64_t chunk = 0; chunk < chunks_; ++chunk) {
      const float* partial = &partials_[chunk * columns_ + first];
      for (int64_t i = 0; i < count; ++i) totals[i] += partial[i];
    }
    narrow(dtype, Row(totals.begin(), totals.end()).data(), tensor, 0, count);
  }

 private:
  static constexpr int64_t kMinChunkRows = 32;
  static constexpr int64_t kMaxChunks = 256;

  int64_t rows_, columns_, chunk_rows_, chunks_;
  Row partials_;
};

}  // namespace fusedops::cpu
