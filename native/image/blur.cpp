// A Gaussian blur, down and then across, with the picture reflected at its edges.
#include <cmath>
#include <vector>

#include "image/effects.h"

namespace feedline {
namespace {

// From the middle outwards. Those that together weigh under a twentieth of a grey level are left out.
// They are in units of 2^-15, and add up to one, so that a flat area keeps its value.
std::vector<uint16_t> weights_of(int64_t size, double sigma) {
  constexpr double kNegligible = 1e-4;
  std::vector<double> weights;
  double total = -1, dropped = 0;
  for (int64_t i = 0; i <= size / 2; ++i) total += 2 * weights.emplace_back(std::exp(-0.5 * i * i / (sigma * sigma)));
  for (; dropped + weights.back() < kNegligible * total; weights.pop_back()) dropped += weights.back();
  std::vector<uint16_t> fixed(weights.size());
  double sum = 0;
  int given = 0;
  for (size_t i = weights.size() - 1; i; --i) {
    sum += weights[i] / (total - 2 * dropped) * (1 << 15);
    given += fixed[i] = static_cast<uint16_t>(sum - given + 0.5);
  }
  fixed[0] = static_cast<uint16_t>((1 << 15) - 2 * given);
  return fixed;
}

template <typename Sum>
Sum high_half(Sum value, uint16_t weight) {
  return (std::conditional_t<sizeof(Sum) == 2, uint32_t, uint64_t>{value} * weight) >> 16;
}

// A sum has room for two values of a byte and a bit more. Its other bits come after the point.
template <typename Sum>
constexpr int kFraction = 8 * sizeof(Sum) - 10;

// Two distances in one loop, so that the sums are loaded and stored half as often.
template <typename Sum, typename At>
void blend(const std::vector<uint16_t>& weights, int64_t count, At at, Sum* __restrict sums) {
  constexpr int kShift = sizeof *at(0) == 1 ? kFraction<Sum> + 1 : 1;
  const int64_t taps = weights.size();
  const auto* middle = at(0);
  const uint16_t own = weights[0], cut_off = taps / 2;  // each product loses a half, on average
  for (int64_t i = 0; i < count; ++i) sums[i] = cut_off + high_half<Sum>(middle[i] << kShift, own);
  for (int64_t tap = 1; tap < taps; tap += 2) {
    const int64_t next = std::min(tap + 1, taps - 1);
    const auto *a = at(-tap), *b = at(tap), *c = at(-next), *d = at(next);
    const uint16_t near = weights[tap], far = next > tap ? weights[next] : 0;
    for (int64_t i = 0; i < count; ++i)
      sums[i] += high_half<Sum>(Sum(a[i] + b[i]) << kShift, near) + high_half<Sum>(Sum(c[i] + d[i]) << kShift, far);
  }
}

template <typename Sum>
void apply(const Blur& how, const View& source, uint8_t* __restrict out) {
  const auto across = weights_of(how.kernel.width, how.sigma), down = weights_of(how.kernel.height, how.sigma);
  const auto [width, height] = source.size;
  const int64_t channels = source.channels, count = width * channels, reach = across.size() - 1;
  std::vector<Sum> memory(2 * count + 2 * reach * channels);
  Sum *sums = memory.data(), *row = sums + count + reach * channels;
  for (int64_t y = 0; y < height; ++y, out += count) {
    blend(
        down, count, [&](int64_t by) { return source.row(folded(y + by, source.size.height, Border::kReflect)); }, row);
    for (int64_t by = 1; by <= reach; ++by) {
      for (const int64_t x : {-by, width - 1 + by}) {
        const Sum* shown = row + folded(x, width, Border::kReflect) * channels;
        for (int channel = 0; channel < channels; ++channel) row[x * channels + channel] = shown[channel];
      }
    }
    blend(across, count, [&](int64_t by) { return row + by * channels; }, sums);
    for (int64_t i = 0; i < count; ++i) out[i] = Sum(sums[i] + (1 << (kFraction<Sum> - 1))) >> kFraction<Sum>;
  }
}

}  // namespace

void blur(const Blur& how, const View& source, uint8_t* out, InstructionSet set) {
  constexpr int64_t kLargestInWords = 51;  // the roundings of more taps could add up to half a grey level
  if (std::max(how.kernel.width, how.kernel.height) > kLargestInWords) return apply<uint32_t>(how, source, out);
  compiled_for(set, [&] { apply<uint16_t>(how, source, out); });
}

}  // namespace feedline
