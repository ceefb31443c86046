#include "image/filter.h"

#include <algorithm>
#include <cmath>
#include <cstring>

namespace feedline {

namespace {

double cubic(double distance) {
  return distance < 1   ? (1.5 * distance - 2.5) * distance * distance + 1
         : distance < 2 ? -0.5 * (((distance - 5) * distance + 8) * distance - 4)
                        : 0;
}

}  // namespace

// Pillow adds up its steps, which decides where a place on the border of two pixels goes.
void Filter::build_nearest(double length, int64_t scaled, const Axis& shown) {
  constexpr int64_t kMostSteps = 1 << 20;
  const double scale = length / scaled;
  const int64_t head = shown.origin + shown.step * shown.filled.begin;
  const int64_t lowest = shown.step > 0 ? head : head - outputs + 1;
  double place = (lowest > kMostSteps ? lowest + 0.5 : 0.5) * scale;
  for (int64_t i = 0; lowest <= kMostSteps && i < lowest; ++i) place += scale;
  const auto pixel = [&] { return static_cast<int64_t>(std::min(place, length - 1)); };
  groups = most_taps = 1;
  inputs.begin = pixel();
  weights.assign(padded_outputs * kGroup, 0);
  for (int64_t i = 0; i < outputs; ++i, place += scale) {
    const int64_t output = shown.step > 0 ? i : outputs - 1 - i;
    inputs.end = pixel() + 1;
    first[output] = static_cast<int32_t>(pixel() - inputs.begin);
    taps[output] = 1;
    weights[at(output, 0)] = 1 << kPrecision;
  }
}

void Filter::build(double start, double length, int64_t scaled, const Axis& shown, Interpolation kind) {
  rgb.clear();
  outputs = shown.filled.size();
  padded_outputs = (outputs + kGroup - 1) / kGroup * kGroup;
  first.assign(padded_outputs, 0);
  taps.assign(padded_outputs, 0);
  if (kind == Interpolation::kNearest) return build_nearest(length, scaled, shown);

  const bool is_cubic = kind == Interpolation::kBicubic;
  const double scale = length / scaled, radius = std::max(scale, 1.0) * (is_cubic ? 2 : 1);
  const int64_t available = static_cast<int64_t>(std::ceil(start + length));
  const auto centre_of = [&](int64_t output) {
    return start + (shown.origin + shown.step * (shown.filled.begin + output) + 0.5) * scale;
  };
  const auto reach = [&](double centre) {
    return Span{std::max<int64_t>(0, static_cast<int64_t>(centre - radius + 0.5)),
                std::min(available, static_cast<int64_t>(centre + radius + 0.5))};
  };

  const Span head = reach(centre_of(0)), tail = reach(centre_of(outputs - 1));
  inputs = {std::min(head.begin, tail.begin), std::max(head.end, tail.end)};
  for (int64_t output = 0; output < outputs; ++output) {
    const Span span = reach(centre_of(output));
    first[output] = static_cast<int32_t>(span.begin - inputs.begin);
    taps[output] = static_cast<int32_t>(span.size());
  }
  most_taps = *std::max_element(taps.begin(), taps.end());
  groups = (most_taps + kGroup - 1) / kGroup;
  weights.assign(groups * padded_outputs * kGroup, 0);
  sums_.resize(groups * kGroup);

  for (int64_t output = 0; output < outputs; ++output) {
    const double centre = centre_of(output);
    double total = 0;
    for (int32_t tap = 0; tap < taps[output]; ++tap) {
      const double left = static_cast<double>(inputs.begin + first[output] + tap);
      // At reduced scale, a crop's edge can run through a pixel.
      const double covered = std::min(left + 1, start + length) - std::max(left, start);
      const double distance = std::abs(left + 0.5 - centre);
      sums_[tap] = total += covered * (is_cubic ? cubic(2 * distance / radius) : std::max(0.0, radius - distance));
    }
    // Rounding the running sum keeps the total exact, so flat areas keep their value at any scale.
    const double unit = (1 << kPrecision) / total;
    constexpr int kAboveZero = 1 << kPrecision;  // a cubic has negative sums, which a cast would round upwards
    int given = 0;
    for (int32_t tap = 0; tap < taps[output]; ++tap) {
      const int due = static_cast<int>(sums_[tap] * unit + 0.5 + kAboveZero) - kAboveZero;
      weights[at(output, tap)] = static_cast<int16_t>(due - given);
      given = due;
    }
  }
}

// A stretch has bytes of two neighbouring pixels, and the first stretch starts with red, the next with green, and so
// on.
void Filter::build_rgb() {
  constexpr int kMostApart = 3;  // a shuffle reaches 16 bytes, of which a pair of taps takes 6
  constexpr int kBytes = 4 * Stretches::kCount;
  if (groups > 1) return;
  rgb.resize((3 * outputs + 4 * kBytes - 1) / (4 * kBytes) * 4);
  for (int64_t stretch = 0; 4 * stretch < 3 * outputs; ++stretch) {
    const int64_t left = 4 * stretch / 3, pixels[] = {left, std::min(left + 1, outputs - 1)};
    const int32_t start = std::min(first[pixels[0]], first[pixels[1]]);
    if (std::abs(first[pixels[0]] - first[pixels[1]]) > kMostApart) return rgb.clear();
    Stretches& both = rgb[stretch / Stretches::kCount];
    const int half = stretch % Stretches::kCount;
    both.starts[half] = 3 * start;
    for (int byte = 0, channel = stretch % 3; byte < 4; ++byte, ++channel) {
      const int64_t pixel = pixels[channel >= 3];
      const int8_t place = 3 * (first[pixel] - start) + channel - 3 * (channel >= 3);
      const int8_t places[] = {place, -1, static_cast<int8_t>(place + 3), -1};
      std::memcpy(both.places[half][byte], places, sizeof places);
      for (int pair = 0; pair < 2; ++pair)
        std::memcpy(both.weights[pair][half][byte], &weights[kGroup * pixel + 2 * pair], 4);
    }
  }
}

}  // namespace feedline
