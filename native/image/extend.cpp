#include <cstring>

#include "image/effects.h"

namespace feedline {

void extend(const Extension& how, const View& source, uint8_t* out) {
  const int64_t channels = source.channels, left = how.pad.left, width = how.size.width;
  const int64_t begin = std::clamp<int64_t>(left, 0, width), end = std::clamp(left + source.size.width, begin, width);
  for (int64_t y = 0; y < how.size.height; ++y, out += width * channels) {
    const uint8_t* row = source.row(folded(y - how.pad.top, source.size.height, how.pad.border));
    if (begin < end) std::memcpy(out + begin * channels, row + (begin - left) * channels, (end - begin) * channels);
    for (const Span side : {Span{0, begin}, Span{end, width}}) {
      for (int64_t x = side.begin; x < side.end; ++x) {
        std::memcpy(out + x * channels, row + folded(x - left, source.size.width, how.pad.border) * channels, channels);
      }
    }
  }
}

}  // namespace feedline
