#include "gather.h"

namespace feedline {

void gather(const uint8_t* rows, ptrdiff_t stride, size_t row_bytes, const int64_t* indices, size_t count,
            uint8_t* out) {
  gather_from([=](size_t i) { return rows + indices[i] * stride; }, row_bytes, count, out);
}

void gather_runs(const uint8_t* items, size_t item_bytes, const int64_t* starts, const int64_t* counts, size_t runs,
                 uint8_t* out) {
  constexpr size_t kRowsAhead = 8;
  for (size_t i = 0; i < runs; ++i) {
    if (const size_t later = i + kRowsAhead; later < runs) {
      prefetch_row(items + starts[later] * item_bytes, counts[later] * item_bytes);
    }
    out = std::copy_n(items + starts[i] * item_bytes, counts[i] * item_bytes, out);
  }
}

}  // namespace feedline
