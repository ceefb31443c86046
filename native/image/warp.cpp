#include <algorithm>
#include <cstring>

#include "image/effects.h"

namespace feedline {
namespace {

// Pillow's cubic for warps is sharper than the one that it resizes with.
template <int kTaps>
std::array<float, kTaps> weights_at(float t) {
  if constexpr (kTaps == 2) {
    return {1 - t, t};
  } else {
    return {t * (t * (2 - t) - 1), 1 + t * t * (t - 2), t * (1 + t * (1 - t)), t * t * (t - 1)};
  }
}

// Four floats, of which a pixel takes three. GCC and Clang give each CPU's own vectors for it.
using Floats = float __attribute__((vector_size(16)));
using Integers = int32_t __attribute__((vector_size(16)));

// Reads one byte past the pixel, which `Buffer::kSlack` allows.
inline Floats floats_at(const uint8_t* pixel) {
  return __builtin_convertvector(Integers{pixel[0], pixel[1], pixel[2], pixel[3]}, Floats);
}

template <int kTaps, int kChannels, typename Value>
void sample(const View& source, double x, double y, uint8_t* out) {
  const int bytes = kChannels ? kChannels : source.channels;
  if constexpr (kTaps == 1) {
    std::memcpy(out, source.row(static_cast<int64_t>(y)) + static_cast<int64_t>(x) * bytes, bytes);
  } else {
    constexpr float kLift = 1e-3f;  // so that truncating bytes, as Pillow does, keeps a flat area's value
    const int64_t left = static_cast<int64_t>(x + 0.5) - 1, top = static_cast<int64_t>(y + 0.5) - 1;
    const auto across = weights_at<kTaps>(static_cast<float>(x - 0.5 - left));
    const auto down = weights_at<kTaps>(static_cast<float>(y - 0.5 - top));
    const uint8_t* rows[kTaps];
    int64_t columns[kTaps];
    for (int tap = 0; tap < kTaps; ++tap) {
      rows[tap] = source.row(std::clamp<int64_t>(top + 1 - kTaps / 2 + tap, 0, source.size.height - 1));
      columns[tap] = bytes * std::clamp<int64_t>(left + 1 - kTaps / 2 + tap, 0, source.size.width - 1);
    }
    const auto blended = [&](auto sum, auto value_at) {
      for (int row = 0; row < kTaps; ++row) {
        auto part = across[0] * value_at(rows[row] + columns[0]);
        for (int tap = 1; tap < kTaps; ++tap) part += across[tap] * value_at(rows[row] + columns[tap]);
        sum += down[row] * part;
      }
      return sum;
    };
    if constexpr (kChannels == 3) {
      const Integers sums = __builtin_convertvector(blended(Floats{} + kLift, floats_at), Integers);
      for (int channel = 0; channel < 3; ++channel)
        out[channel] = static_cast<uint8_t>(std::clamp(sums[channel], 0, 255));
    } else {
      for (size_t channel = 0; channel < bytes / sizeof(Value); ++channel) {
        const auto value_at = [&](const uint8_t* pixel) { return reinterpret_cast<const Value*>(pixel)[channel]; };
        const float sum = blended(sizeof(Value) == 1 ? kLift : 0.0f, value_at);
        reinterpret_cast<Value*>(out)[channel] = sizeof(Value) == 1
                                                     ? static_cast<Value>(std::clamp(static_cast<int>(sum), 0, 255))
                                                     : nearest_value<Value>(sum);
      }
    }
  }
}

template <int kTaps, int kChannels, typename Value>
void warp_with(const Warp& how, const View source, const uint8_t* fill, uint8_t* __restrict out) {
  const auto [a, b, c, d, e, f] = how.matrix;
  const double width = source.size.width, height = source.size.height;
  const int bytes = kChannels ? kChannels : source.channels;
  for (double row = 0.5; row < how.size.height; ++row) {
    const double row_x = b * row + c, row_y = e * row + f;
    for (double column = 0.5, end = how.size.width; column < end; ++column, out += bytes) {
      const double x = a * column + row_x, y = d * column + row_y;
      if (x >= 0 && x < width && y >= 0 && y < height) {
        sample<kTaps, kChannels, Value>(source, x, y, out);
      } else {
        std::memcpy(out, fill, bytes);
      }
    }
  }
}

template <int kTaps>
void warp_by_type(const Warp& how, const View& source, Item item, uint8_t* out, InstructionSet set) {
  std::vector<uint8_t> fill(source.channels);
  paint(how.fill, item, source.channels, 1, fill.data());
  if (source.channels == 3)
    return compiled_for(set, [&] { warp_with<kTaps, 3, uint8_t>(how, source, fill.data(), out); });
  with_type_of(item, [&](auto value) { warp_with<kTaps, 0, decltype(value)>(how, source, fill.data(), out); });
}

}  // namespace

void warp(const Warp& how, const View& source, Item item, uint8_t* out, InstructionSet set) {
  if (how.interpolation == Interpolation::kNearest) return warp_by_type<1>(how, source, item, out, set);
  (how.interpolation == Interpolation::kBicubic ? warp_by_type<4> : warp_by_type<2>)(how, source, item, out, set);
}

}  // namespace feedline
