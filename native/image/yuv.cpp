#include "image/yuv.h"

namespace feedline {
namespace {

template <typename Value>
const Value* row_of(const YuvFrame::Plane& plane, int64_t y) {
  return reinterpret_cast<const Value*>(plane.data + y * plane.stride);
}

// Fills `out` from the column `left`, which is even, around zero. `blended` has room for two values more.
template <typename Value>
void chroma_row(const YuvFrame& frame, const YuvFrame::Plane& plane, int64_t y, int64_t left, int64_t count,
                float* __restrict blended, float* __restrict out) {
  const int64_t own = y >> frame.shift_y, width = frame.chroma_size.width;
  const int64_t other = std::clamp<int64_t>(own + frame.shift_y * (y % 2 ? 1 : -1), 0, frame.chroma_size.height - 1);
  const Value *near = row_of<Value>(plane, own), *far = row_of<Value>(plane, other);
  const int zero = 4 << (frame.bits - 1);
  const auto at = [=](int64_t x) { return 0.25f * (3 * near[x] + far[x] - zero); };
  if (!frame.shift_x) {
    for (int64_t x = 0; x < count; ++x) out[x] = at(left + x);
    return;
  }
  const int64_t first = left / 2, pairs = (count + 1) / 2;
  for (int64_t x = 0; x < pairs; ++x) blended[x + 1] = at(first + x);
  blended[0] = at(std::max<int64_t>(first - 1, 0)), blended[pairs + 1] = at(std::min(first + pairs, width - 1));
  const float before = frame.is_centred ? 0.25f : 0, after = frame.is_centred ? 0.25f : 0.5f;
  for (int64_t x = 0; x < pairs; ++x) {
    out[2 * x] = blended[x + 1] + before * (blended[x] - blended[x + 1]);
    out[2 * x + 1] = blended[x + 1] + after * (blended[x + 2] - blended[x + 1]);
  }
}

template <typename Value>
void convert(const YuvFrame& frame, const Region& region, uint8_t* __restrict out) {
  const int64_t lead = region.x.begin % 2, count = region.x.size(), room = count + 4;
  const float unit = 1 << (frame.bits - 8), full = (1 << frame.bits) - 1;
  const float luma = 255 / (frame.is_full_range ? full : 219 * unit), black = frame.is_full_range ? 0 : 16 * unit;
  const float chroma = 255 / (frame.is_full_range ? full : 224 * unit), offset = 0.5f - luma * black;
  const float red_v = 2 * (1 - frame.red_share) * chroma, blue_u = 2 * (1 - frame.blue_share) * chroma;
  const float green_share = 1 - frame.red_share - frame.blue_share;
  const float green_v = -red_v * frame.red_share / green_share, green_u = -blue_u * frame.blue_share / green_share;
  std::vector<float> floats(3 * room);
  std::vector<uint32_t> words(count);
  const float* __restrict u = floats.data() + lead, * __restrict v = u + room;
  for (int64_t y = region.y.begin; y < region.y.end; ++y, out += 3 * count) {
    for (int plane = 0; plane < 2; ++plane) {
      chroma_row<Value>(frame, frame.planes[1 + plane], y, region.x.begin - lead, count + lead, &floats[2 * room],
                        &floats[plane * room]);
    }
    const Value* __restrict row = row_of<Value>(frame.planes[0], y) + region.x.begin;
    uint32_t* __restrict packed = words.data();
    const auto byte = [](float value) { return std::clamp(static_cast<int>(value), 0, 255); };
    for (int64_t x = 0; x < count; ++x) {
      const float gray = luma * row[x] + offset;
      packed[x] = byte(gray + red_v * v[x]) | byte(gray + green_u * u[x] + green_v * v[x]) << 8 |
                  byte(gray + blue_u * u[x]) << 16;
    }
    for (int64_t x = 0; x < count; ++x) std::memcpy(out + 3 * x, packed + x, 4);  // `Buffer::kSlack` takes the last
  }
}

}  // namespace

View YuvSource::read(const Region& region, int) {
  const Size size{region.x.size(), region.y.size()};
  uint8_t* out = pixels_.reserve(3 * size.width * size.height);
  compiled_for(
      set_, [&] { frame_.bits > 8 ? convert<uint16_t>(frame_, region, out) : convert<uint8_t>(frame_, region, out); });
  return {out, size, 3, 3 * size.width};
}

}  // namespace feedline
