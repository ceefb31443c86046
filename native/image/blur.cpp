// A Gaussian blur, down and then across, with the picture reflected at its edges.
#include <cmath>
#include <vector>

#include "image/effects.h"

namespace feedline {
namespace {

// From the middle outwards. Those that together weigh under a twentieth of a grey level are left out.
std::vector<float> weights_of(int64_t size, double sigma) {
  constexpr double kNegligible = 1e-4;
  std::vector<double> weights;
  double total = -1, dropped = 0;
  for (int64_t i = 0; i <= size / 2; ++i) total += 2 * weights.emplace_back(std::exp(-0.5 * i * i / (sigma * sigma)));
  for (; dropped + weights.back() < kNegligible * total; weights.pop_back()) dropped += weights.back();
  for (double& weight : weights) weight /= total - 2 * dropped;
  return {weights.begin(), weights.end()};
}

// Two distances in one loop, so that the sums are loaded and stored half as often.
template <typename Value, typename At>
void blend(const std::vector<float>& weights, int64_t count, At at, float* __restrict sums) {
  const int64_t taps = weights.size();
  const Value* middle = at(0);
  const float own = weights[0];
  for (int64_t i = 0; i < count; ++i) sums[i] = own * middle[i];
  for (int64_t tap = 1; tap < taps; tap += 2) {
    const int64_t next = std::min(tap + 1, taps - 1);
    const Value *a = at(-tap), *b = at(tap), *c = at(-next), *d = at(next);
    const float near = weights[tap], far = next > tap ? weights[next] : 0;
    for (int64_t i = 0; i < count; ++i) sums[i] += near * (a[i] + b[i]) + far * (c[i] + d[i]);
  }
}

void apply(const Blur& how, const View& source, uint8_t* __restrict out) {
  const auto across = weights_of(how.kernel.width, how.sigma), down = weights_of(how.kernel.height, how.sigma);
  const auto [width, height] = source.size;
  const int64_t channels = source.channels, count = width * channels, reach = across.size() - 1;
  std::vector<float> memory(2 * count + 2 * reach * channels);
  float *sums = memory.data(), *row = sums + count + reach * channels;
  for (int64_t y = 0; y < height; ++y, out += count) {
    blend<uint8_t>(
        down, count, [&](int64_t by) { return source.row(folded(y + by, source.size.height, Border::kReflect)); }, row);
    for (int64_t by = 1; by <= reach; ++by) {
      for (const int64_t x : {-by, width - 1 + by}) {
        std::copy_n(row + folded(x, width, Border::kReflect) * channels, channels, row + x * channels);
      }
    }
    blend<float>(across, count, [&](int64_t by) { return row + by * channels; }, sums);
    for (int64_t i = 0; i < count; ++i) out[i] = static_cast<uint8_t>(static_cast<int>(sums[i] + 0.5f));
  }
}

}  // namespace

void blur(const Blur& how, const View& source, uint8_t* out, InstructionSet set) {
  compiled_for(set, [&] { apply(how, source, out); });
}

}  // namespace feedline
