// Undoes PNG's filters, which store each byte as its difference from a guess made of its neighbours.
#pragma once

#include <cstdint>
#include <cstring>

namespace feedline::png {

enum Filter : uint8_t { kNone, kLeft, kUp, kAverage, kPaeth };

// A pixel waits for the one on its left, so only its own bytes can be done at once. They are widened, for the sums.
using Pixel [[gnu::vector_size(16)]] = int16_t;
using PixelBytes [[gnu::vector_size(8)]] = uint8_t;
using Halves [[gnu::vector_size(16)]] = uint8_t;
constexpr int kOverrun = sizeof(PixelBytes);  // how far past a row it reads and writes

inline Pixel load(const uint8_t* at) {
  uint64_t word;
  std::memcpy(&word, at, sizeof word);
  using Words [[gnu::vector_size(16)]] = uint64_t;
  const Halves bytes = reinterpret_cast<Halves>(Words{word, 0}), zeros{};
  const Halves &low = __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? bytes : zeros, &high = &low == &bytes ? zeros : bytes;
  return reinterpret_cast<Pixel>(
      __builtin_shufflevector(low, high, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23));
}

template <typename Guess>
void add_guesses(const uint8_t* in, const uint8_t* above, int64_t bytes, int step, uint8_t* out, Guess guess) {
  Pixel left{}, corner{};
  for (int64_t at = 0; at < bytes; at += step) {
    const Pixel up = load(above + at);
    // Added as bytes, the sums wrap round by themselves.
    left = reinterpret_cast<Pixel>(reinterpret_cast<Halves>(load(in + at)) +
                                   reinterpret_cast<Halves>(guess(left, up, corner)));
    corner = up;
    const PixelBytes result = __builtin_convertvector(left, PixelBytes);
    std::memcpy(out + at, &result, sizeof result);
  }
}

// Paeth's guess is the neighbour nearest to left + up - corner. Worked out by cases, that is the larger of left and up
// if 3 * corner - left - up is at most the smaller, the smaller if it is at least the larger, and otherwise the corner.
// This form has a shorter wait for `left` than three distances have.
inline Pixel paeth(Pixel left, Pixel up, Pixel corner) {
  const Pixel smaller = left < up ? left : up, larger = left < up ? up : left, mark = (3 * corner - up) - left;
  return mark > smaller ? (larger > mark ? corner : smaller) : larger;
}

// `step` is the bytes of a pixel, and at least 1.
inline void unfilter(Filter filter, const uint8_t* __restrict in, const uint8_t* __restrict above, int64_t bytes,
                     int step, uint8_t* __restrict out) {
  if (filter == kNone) std::memcpy(out, in, bytes);
  if (filter == kLeft) add_guesses(in, above, bytes, step, out, [](Pixel left, Pixel, Pixel) { return left; });
  for (int64_t at = 0; filter == kUp && at < bytes; ++at) out[at] = in[at] + above[at];
  if (filter == kAverage)
    add_guesses(in, above, bytes, step, out, [](Pixel left, Pixel up, Pixel) { return (left + up) >> 1; });
  if (filter == kPaeth)
    add_guesses(in, above, bytes, step, out, [](auto... neighbours) { return paeth(neighbours...); });
}

}  // namespace feedline::png
