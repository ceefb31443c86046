// Many of `Random::normal` at once. Series, which compilers vectorise, stand in for the logarithm and the cosine.
#pragma once

#include <cstring>

#include "random.h"

namespace feedline {

inline double logarithm(double value) {
  uint64_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  constexpr uint64_t kRootOfHalf = 0x3FE6A09E667F3BCD, kOne = 0x3FF0000000000000, kTwoTo52 = 0x4330000000000000;
  const uint64_t exponent = (bits + (kOne - kRootOfHalf)) >> 52;  // biased, and such that the rest is near one
  const uint64_t parts[] = {bits + kOne - (exponent << 52), kTwoTo52 | exponent};
  double rest, shifted;
  std::memcpy(&rest, &parts[0], sizeof rest), std::memcpy(&shifted, &parts[1], sizeof shifted);
  const double ratio = (rest - 1) / (rest + 1), square = ratio * ratio;
  double series = 0;
#pragma GCC unroll 10
  for (int odd = 19; odd > 0; odd -= 2) series = series * square + 2.0 / odd;
  return (shifted - (0x1p52 + 1023)) * 0.69314718055994530942 + ratio * series;
}

// For 0 to 1 turns.
inline double cosine_of_turns(double turns) {
  const double angle = (std::abs(turns - 0.5) - 0.25) * (2 * 3.14159265358979323846), square = angle * angle;
  double series = 1;
#pragma GCC unroll 10
  for (int even = 20; even > 0; even -= 2) series = 1 - series * (square * (1.0 / (even * (even + 1))));
  return angle * series;
}

inline void draw_normals(Random& random, int64_t count, double* __restrict out, double* __restrict scratch) {
  for (int64_t i = 0; i < count; ++i) scratch[i] = 1 - random.uniform(), out[i] = random.uniform();
  for (int64_t i = 0; i < count; ++i) scratch[i] = -2 * logarithm(scratch[i]);
  for (int64_t i = 0; i < count; ++i) out[i] = cosine_of_turns(out[i]);
  for (int64_t i = 0; i < count; ++i) out[i] *= std::sqrt(scratch[i]);
}

}  // namespace feedline
