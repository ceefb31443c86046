#include "image/erase.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <vector>

#include "image/noise.h"

namespace feedline {
namespace {

// Not every compiler has a type for it.
uint16_t half_of(float value) {
  const float size = std::min(std::abs(value), 65504.0f);
  const int exponent = std::max(std::ilogb(size), -14);
  return static_cast<uint16_t>((std::signbit(value) << 15) + ((exponent + 14) << 10) +
                               std::lrint(std::scalbn(size, 10 - exponent)));
}

uint16_t bfloat16_of(float value) {
  uint32_t bits;
  std::memcpy(&bits, &value, sizeof bits);
  return static_cast<uint16_t>((bits + 0x7FFF + (bits >> 16 & 1)) >> 16);
}

template <typename Item>
Item item_of(float value, const Raster& picture) {
  if constexpr (sizeof(Item) == 2) return picture.is_bfloat16 ? bfloat16_of(value) : half_of(value);
  return static_cast<Item>(value);
}

template <typename Item>
void fill(const RandomErasing& step, const Region& box, Random& random, const Raster& picture, InstructionSet set) {
  const int64_t count = box.x.size();
  std::vector<double> normals(2 * count);
  const Fill colour = step.fill.value_or(Fill{});
  const int64_t width = picture.size.width, step_x = picture.planar ? 1 : picture.channels;
  for (int channel = 0; channel < picture.channels; ++channel) {
    Item* first = reinterpret_cast<Item*>(picture.data) + channel * (picture.planar ? width * picture.size.height : 1);
    const Item plain = item_of<Item>(colour[channel % colour.size()], picture);
    for (int64_t y = box.y.begin; y < box.y.end; ++y) {
      if (!step.fill && sizeof(Item) > 1)
        compiled_for(set, [&] { draw_normals(random, count, normals.data(), normals.data() + count); });
      for (int64_t i = 0; i < count; ++i) {
        first[(y * width + box.x.begin + i) * step_x] =
            step.fill ? plain
                      : item_of<Item>(static_cast<float>(sizeof(Item) == 1 ? random.below(256) : normals[i]), picture);
      }
    }
  }
}

}  // namespace

void erase(const RandomErasing& step, uint64_t key, const Raster& picture, InstructionSet set) {
  constexpr int kTries = 10;
  Random random(key);
  const auto [width, height] = picture.size;
  if (random.uniform() >= step.probability) return;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const double area = step.area.draw(random) * width * height;
    const double ratio = step.ratio.draw_log_uniform(random);
    const double rows = std::rint(std::sqrt(area * ratio)), columns = std::rint(std::sqrt(area / ratio));
    if (!(rows < height && columns < width)) continue;
    const Size size{static_cast<int64_t>(columns), static_cast<int64_t>(rows)};
    const int64_t top = random.below(height - size.height + 1), left = random.below(width - size.width + 1);
    const Region box{{left, left + size.width}, {top, top + size.height}};
    return (picture.item_bytes == 1   ? fill<uint8_t>
            : picture.item_bytes == 2 ? fill<uint16_t>
                                      : fill<float>)(step, box, random, picture, set);
  }
}

}  // namespace feedline
