#include "image/filter.h"

#include <algorithm>
#include <cmath>

namespace feedline {

void Filter::build(double start, double length, int64_t scaled, const Axis& shown) {
  const double scale = length / scaled, radius = std::max(scale, 1.0);
  const int64_t available = static_cast<int64_t>(std::ceil(start + length));
  const auto centre_of = [&](int64_t output) {
    return start + (shown.origin + shown.step * (shown.filled.begin + output) + 0.5) * scale;
  };
  const auto reach = [&](double centre) {
    return Span{std::max<int64_t>(0, static_cast<int64_t>(centre - radius + 0.5)),
                std::min(available, static_cast<int64_t>(centre + radius + 0.5))};
  };

  outputs = shown.filled.size();
  padded_outputs = (outputs + kGroup - 1) / kGroup * kGroup;
  const Span head = reach(centre_of(0)), tail = reach(centre_of(outputs - 1));
  inputs = {std::min(head.begin, tail.begin), std::max(head.end, tail.end)};
  first.assign(padded_outputs, 0);
  taps.assign(padded_outputs, 0);
  for (int64_t output = 0; output < outputs; ++output) {
    const Span span = reach(centre_of(output));
    first[output] = static_cast<int32_t>(span.begin - inputs.begin);
    taps[output] = static_cast<int32_t>(span.size());
  }
  groups = (*std::max_element(taps.begin(), taps.end()) + kGroup - 1) / kGroup;
  weights.assign(groups * padded_outputs * kGroup, 0);
  sums_.resize(groups * kGroup);

  for (int64_t output = 0; output < outputs; ++output) {
    const double centre = centre_of(output);
    double total = 0;
    for (int32_t tap = 0; tap < taps[output]; ++tap) {
      const double left = static_cast<double>(inputs.begin + first[output] + tap);
      // At reduced scale, a crop's edge can run through a pixel.
      const double covered = std::min(left + 1, start + length) - std::max(left, start);
      sums_[tap] = total += covered * std::max(0.0, radius - std::abs(left + 0.5 - centre));
    }
    // Rounding the running sum keeps the total exact, so flat areas keep their value at any scale.
    const double unit = (1 << kPrecision) / total;
    int given = 0;
    for (int32_t tap = 0; tap < taps[output]; ++tap) {
      const int due = static_cast<int>(sums_[tap] * unit + 0.5);
      weights[at(output, tap)] = static_cast<int16_t>(due - given);
      given = due;
    }
  }
}

}  // namespace feedline
