#include <algorithm>
#include <cmath>
#include <cstring>

#include "image/effects.h"
#include "image/recolor_avx2.h"

namespace feedline {
namespace {

using Table = std::array<uint8_t, 256>;
using Histogram = std::array<int64_t, 256>;

inline uint8_t blend(int from, int to, float factor) {
  return static_cast<uint8_t>(std::clamp(static_cast<int>(from + factor * (to - from)), 0, 255));
}

template <typename Function>
Table table_of(Function function) {
  Table table;
  for (int value = 0; value < 256; ++value) table[value] = static_cast<uint8_t>(function(value));
  return table;
}

Table stretched(const Histogram& counts) {
  int low = 0, high = 255;
  while (!counts[low]) ++low;
  while (!counts[high]) --high;
  const double scale = high > low ? 255.0 / (high - low) : 1, offset = high > low ? -low * scale : 0;
  return table_of([&](int value) { return std::clamp(static_cast<int>(value * scale + offset), 0, 255); });
}

Table equalized(const Histogram& counts, int64_t pixels) {
  int high = 255;
  while (!counts[high]) --high;
  const int64_t step = (pixels - counts[high]) / 255;
  int64_t below = step / 2;
  return table_of([&](int value) {
    const int64_t level = step ? std::min<int64_t>(below / step, 255) : value;
    below += counts[value];
    return level;
  });
}

int mean_gray(const uint8_t* pixels, int64_t count, int channels, bool has_avx2) {
  int64_t sum = 0;
  if (channels == 3) {
    for (int64_t i = has_avx2 ? avx2::add_up_gray(pixels, count, sum) : 0; i < count; ++i)
      sum += gray_of(pixels + 3 * i);
  } else {
    for (int64_t i = 0; i < count; ++i) sum += pixels[i];
  }
  return static_cast<int>(static_cast<double>(sum) / count + 0.5);
}

void saturate(const uint8_t* pixels, int64_t count, float factor, uint8_t* __restrict out) {
  for (int64_t i = 0; i < count; ++i) {
    const int gray = gray_of(pixels + 3 * i);
    for (int channel = 0; channel < 3; ++channel) out[3 * i + channel] = blend(gray, pixels[3 * i + channel], factor);
  }
}

// In floats, as torchvision does for tensors. Pillow's eight bits of hue would change pixels even for no turn.
void turn_hue(const uint8_t* pixels, int64_t count, float turns, uint8_t* __restrict out) {
  for (int64_t i = 0; i < count; ++i) {
    const int red = pixels[3 * i], green = pixels[3 * i + 1], blue = pixels[3 * i + 2];
    const int most = std::max(red, std::max(green, blue)), range = most - std::min(red, std::min(green, blue));
    const int scaled = most == red ? green - blue : most == green ? 2 * range + blue - red : 4 * range + red - green;
    const float sixths = static_cast<float>(scaled) / std::max(range, 1) + 6 * turns + 12;
    for (int channel = 0; channel < 3; ++channel) {
      float place = sixths + (5 - 2 * channel);
      place -= 6 * static_cast<int>(place / 6);
      const int drop = static_cast<int>(range * (2 - std::abs(place - 2)) + 0.5f);
      out[3 * i + channel] = static_cast<uint8_t>(most - std::clamp(drop, 0, range));
    }
  }
}

void sharpen(const View& source, float factor, uint8_t* __restrict out) {
  const int64_t stride = source.stride, step = source.channels;
  std::memcpy(out, source.data, stride * source.size.height);
  for (int64_t y = 1; y + 1 < source.size.height; ++y) {
    const uint8_t *above = source.row(y - 1), *row = source.row(y), *below = source.row(y + 1);
    for (int64_t x = step; x < stride - step; ++x) {
      const int sum = above[x - step] + above[x] + above[x + step] + row[x - step] + 5 * row[x] + row[x + step] +
                      below[x - step] + below[x] + below[x + step];
      out[y * stride + x] = blend((sum + 6) / 13, row[x], factor);
    }
  }
}

void to_gray(const View& source, int64_t count, int channels, uint8_t* out) {
  if (source.channels == channels && channels == 1) return void(std::memcpy(out, source.data, count));
  for (int64_t i = 0; i < count; ++i) {
    const uint8_t gray = source.channels == 3 ? gray_of(source.data + 3 * i) : source.data[i];
    out[channels * i] = out[channels * i + channels / 2] = out[channels * i + channels - 1] = gray;
  }
}

void by_histogram(const Recolor& how, const View& source, int64_t count, uint8_t* out) {
  const int channels = source.channels;
  for (int channel = 0; channel < channels; ++channel) {
    Histogram counts{};
    for (int64_t i = 0; i < count; ++i) ++counts[source.data[i * channels + channel]];
    const Table table = how.kind == Recolor::kEqualize ? equalized(counts, count) : stretched(counts);
    for (int64_t i = channel; i < count * channels; i += channels) out[i] = table[source.data[i]];
  }
}

void apply(const Recolor& how, const View& source, uint8_t* out, bool has_avx2) {
  const int64_t count = source.size.width * source.size.height;
  const float factor = static_cast<float>(how.amount);
  const int64_t bytes = count * source.channels;
  const auto each = [pixels = source.data, bytes, out](auto function, int64_t done = 0) {
    std::transform(pixels + done, pixels + bytes, out + done, function);
  };
  switch (how.kind) {
    case Recolor::kBrightness:
    case Recolor::kContrast: {
      const int centre = how.kind == Recolor::kContrast ? mean_gray(source.data, count, source.channels, has_avx2) : 0;
      const int64_t done = has_avx2 ? avx2::blend_bytes(source.data, bytes, centre, factor, out) : 0;
      return each([=](int value) { return blend(centre, value, factor); }, done);
    }
    case Recolor::kSaturation:
    case Recolor::kHue: {
      if (source.channels == 1) return to_gray(source, count, 1, out);
      const bool is_hue = how.kind == Recolor::kHue;
      const int64_t done = has_avx2 ? (is_hue ? avx2::turn_hue : avx2::saturate)(source.data, count, factor, out) : 0;
      return is_hue ? turn_hue(source.data + 3 * done, count - done, factor, out + 3 * done)
                    : saturate(source.data + 3 * done, count - done, factor, out + 3 * done);
    }
    case Recolor::kSharpness:
      return sharpen(source, factor, out);
    case Recolor::kPosterize:
      return each([kept = 0xFF00 >> static_cast<int>(how.amount)](uint8_t value) { return value & kept; });
    case Recolor::kSolarize: {
      const int16_t least = static_cast<int16_t>(std::clamp(std::ceil(how.amount), 0.0, 256.0));
      return each([least](uint8_t value) -> uint8_t { return value < least ? value : ~value; });
    }
    case Recolor::kSolarizeAdd:
      return each(
          [added = static_cast<int>(how.amount)](uint8_t value) { return value < 128 ? value + added : value; });
    case Recolor::kAutoContrast:
    case Recolor::kEqualize:
      return by_histogram(how, source, count, out);
    case Recolor::kGray: {
      const int channels = how.amount ? static_cast<int>(how.amount) : source.channels;
      const int64_t done =
          has_avx2 && channels == 3 && source.channels == 3 ? avx2::saturate(source.data, count, 0, out) : 0;
      return to_gray({source.data + 3 * done, {}, source.channels}, count - done, channels, out + 3 * done);
    }
  }
}

}  // namespace

void recolor(const Recolor& how, const View& source, uint8_t* out, InstructionSet set) {
  compiled_for(set, [&] { apply(how, source, out, set >= InstructionSet::kAvx2); });
}

}  // namespace feedline
