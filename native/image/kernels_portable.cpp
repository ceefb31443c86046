// Plain loops, shaped so that compilers vectorise them for NEON and SSE2.
#include <algorithm>
#include <cstring>

#include "image/kernels.h"

namespace feedline {
namespace {

uint8_t byte_of_sum(int32_t sum) { return static_cast<uint8_t>(std::clamp(sum >> Filter::kPrecision, 0, 255)); }

void resample_down(const View& source, const Filter& filter, int64_t output, uint8_t* out) {
  constexpr int64_t kStrip = 256;
  const int64_t bytes = source.size.width * source.channels;
  for (int64_t start = 0; start < bytes; start += kStrip) {
    const int64_t count = std::min(kStrip, bytes - start);
    int32_t sums[kStrip];
    std::fill_n(sums, count, Filter::kHalf);
    for (int32_t tap = 0; tap < filter.taps[output]; ++tap) {
      const uint8_t* row = source.row(filter.first[output] + tap) + start;
      const int16_t weight = filter.weights[filter.at(output, tap)];
      for (int64_t i = 0; i < count; ++i) sums[i] += row[i] * weight;
    }
    for (int64_t i = 0; i < count; ++i) out[start + i] = byte_of_sum(sums[i]);
  }
}

// Does kChannels neighbouring channels of pixels that are `step` bytes apart.
template <int kChannels>
void resample_channels(const uint8_t* row, int step, const Filter& filter, uint8_t* out) {
  for (int64_t output = 0; output < filter.outputs; ++output, out += step) {
    int32_t sums[kChannels];
    std::fill_n(sums, kChannels, Filter::kHalf);
    const uint8_t* pixel = row + static_cast<ptrdiff_t>(filter.first[output]) * step;
    for (int64_t group = 0; group < filter.groups; ++group) {
      const int16_t* weights = &filter.weights[filter.at(output, group * Filter::kGroup)];
      for (int tap = 0; tap < Filter::kGroup; ++tap, pixel += step) {
        for (int channel = 0; channel < kChannels; ++channel) sums[channel] += pixel[channel] * weights[tap];
      }
    }
    for (int channel = 0; channel < kChannels; ++channel) {
      out[channel] = byte_of_sum(sums[channel]);
    }
  }
}

void resample_across(const uint8_t* row, int channels, const Filter& filter, uint8_t* out) {
  if (channels == 3) return resample_channels<3>(row, 3, filter, out);
  for (int channel = 0; channel < channels; ++channel) {
    resample_channels<1>(row + channel, channels, filter, out + channel);
  }
}

void mirror(const uint8_t* row, int64_t width, int channels, uint8_t* out) {
  for (int channel = 0; channel < channels; ++channel) {
    for (int64_t x = 0; x < width; ++x) out[x * channels + channel] = row[(width - 1 - x) * channels + channel];
  }
}

template <size_t kItemBytes>
void look_up(const uint8_t* row, int64_t width, int channels, const Normalization& how, ptrdiff_t plane, uint8_t* out) {
  const size_t step = (how.planar ? 1 : channels) * kItemBytes;
  for (int channel = 0; channel < channels; ++channel) {
    const uint8_t* table = &how.table[channel * 256 * kItemBytes];
    uint8_t* item = out + channel * (how.planar ? plane : 1) * ptrdiff_t{kItemBytes};
    for (int64_t x = 0; x < width; ++x, item += step) {
      std::memcpy(item, table + row[x * channels + channel] * kItemBytes, kItemBytes);
    }
  }
}

void normalize(const uint8_t* row, int64_t width, int channels, const Normalization& how, ptrdiff_t plane, void* out) {
  (how.item_bytes == 4   ? look_up<4>
   : how.item_bytes == 2 ? look_up<2>
                         : look_up<1>)(row, width, channels, how, plane, static_cast<uint8_t*>(out));
}

}  // namespace

const Kernels kPortableKernels{resample_down, resample_across, mirror, normalize, [] {}};

}  // namespace feedline
