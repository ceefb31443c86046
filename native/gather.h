// Copies chosen rows of an array next to each other.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <type_traits>

namespace feedline {

// Shuffled rows miss the cache. Past the start of a long row, the hardware's own prefetcher takes over.
inline void prefetch_row(const uint8_t* row, size_t bytes) {
  constexpr size_t kCacheLine = 64, kMostBytes = 8 * kCacheLine;
  if (!bytes) return;
  for (size_t at = 0; at < std::min(bytes + kCacheLine - 1, kMostBytes); at += kCacheLine) {
    __builtin_prefetch(row + std::min(at, bytes - 1));
  }
}

// Gives it the width of a single number as a constant: a call of memcpy would cost more than the copy.
template <typename Function>
void with_width(size_t width, Function function) {
  if (width == 8) return function(std::integral_constant<size_t, 8>{});
  if (width == 4) return function(std::integral_constant<size_t, 4>{});
  if (width == 1) return function(std::integral_constant<size_t, 1>{});
  function(width);
}

// `place(i)` is where the i-th row is.
template <typename Place>
void gather_from(Place place, size_t row_bytes, size_t count, uint8_t* out) {
  with_width(row_bytes, [=](auto width) {
    constexpr bool kIsNumber = !std::is_same_v<decltype(width), size_t>;
    constexpr size_t kAhead = kIsNumber ? 48 : 8;
    for (size_t i = 0; i < count; ++i) {
      if (i + kAhead < count)
        kIsNumber ? __builtin_prefetch(place(i + kAhead)) : prefetch_row(place(i + kAhead), width);
      std::memcpy(out + i * width, place(i), width);
    }
  });
}

void gather(const uint8_t* rows, ptrdiff_t stride, size_t row_bytes, const int64_t* indices, size_t count,
            uint8_t* out);

void gather_runs(const uint8_t* items, size_t item_bytes, const int64_t* starts, const int64_t* counts, size_t runs,
                 uint8_t* out);

}  // namespace feedline
