// The weights of an antialiased resample along one axis, in fixed point.
#pragma once

#include <vector>

#include "image/geometry.h"

namespace feedline {

struct Filter {
  static constexpr int kPrecision = 14;  // the weights of one output add up to 1 << kPrecision
  static constexpr int kHalf = 1 << (kPrecision - 1);
  static constexpr int kGroup = 4;  // outputs and taps are both padded, with zero weights, to a multiple of this

  int64_t outputs = 0, padded_outputs = 0, groups = 0;
  Span inputs;                   // those that any output reads
  std::vector<int32_t> first;    // per output, counted from inputs.begin
  std::vector<int32_t> taps;     // per output
  std::vector<int16_t> weights;  // [group of taps][output][tap in the group]

  // The same for rows of RGB with few taps, by output byte. A stretch is four bytes, whose taps lie close together, so
  // one byte shuffle fetches a pair of taps for all of them. There are none where the taps are too many or far apart.
  struct alignas(32) Stretches {
    static constexpr int kCount = 2;
    int8_t places[kCount][4][4];       // of the first two taps, as 16 bits each, counted from the start
    int16_t weights[2][kCount][4][2];  // by pair of taps
    int32_t starts[kCount];            // in the row
  };
  std::vector<Stretches> rgb;
  int64_t most_taps = 0;

  size_t at(int64_t output, int64_t tap) const {
    return (tap / kGroup * padded_outputs + output) * kGroup + tap % kGroup;
  }

  // Spreads the input range [start, start + length) over `scaled` pixels, and keeps those that `shown` is filled with.
  void build(double start, double length, int64_t scaled, const Axis& shown, Interpolation kind);
  void build_rgb();

 private:
  void build_nearest(double length, int64_t scaled, const Axis& shown);

  std::vector<double> sums_;
};

}  // namespace feedline
