#include "gather.h"

#include <algorithm>
#include <cstring>

namespace feedline {

void gather(const uint8_t* rows, ptrdiff_t stride, size_t row_bytes, const int64_t* indices, size_t count,
            uint8_t* out) {
  // Shuffled rows miss the cache. Past the start of a long row, the hardware's own prefetcher takes over.
  constexpr size_t kRowsAhead = 8, kCacheLine = 64;
  const size_t prefetched_bytes = std::min<size_t>(row_bytes + kCacheLine - 1, 8 * kCacheLine);
  for (size_t i = 0; i < count; ++i, out += row_bytes) {
    if (i + kRowsAhead < count) {
      const uint8_t* later = rows + indices[i + kRowsAhead] * stride;
      for (size_t at = 0; at < prefetched_bytes; at += kCacheLine) {
        __builtin_prefetch(later + std::min(at, row_bytes - 1));
      }
    }
    std::memcpy(out, rows + indices[i] * stride, row_bytes);
  }
}

}  // namespace feedline
