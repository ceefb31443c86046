#include "image/jpeg/planes.h"

namespace feedline::jpeg {
namespace {

int64_t divide_up(int64_t count, int64_t by) { return (count + by - 1) / by; }

Span covering(Span samples, int64_t margin, int64_t mcu, int64_t mcus) {
  return {std::max<int64_t>(samples.begin - margin, 0) / mcu, std::min(divide_up(samples.end + margin, mcu), mcus)};
}

void gray_to_rgb(const uint8_t* __restrict gray, int64_t count, uint8_t* __restrict out) {
  for (int64_t x = 0; x < count; ++x) out[3 * x] = out[3 * x + 1] = out[3 * x + 2] = gray[x];
}

}  // namespace

bool Planes::start(const Frame& frame, const Region& region, int shrink) {
  frame_ = &frame, region_ = region;
  // At reduced scale, the chroma of 4:2:0 is shrunk less, and then needs no upsampling.
  const int side = 8 / shrink, chroma_side = frame.down == 2 && shrink > 1 ? 2 * side : side;
  const Size mcu{frame.across * side, frame.down * side};
  const Size size{divide_up(frame.size.width, shrink), divide_up(frame.size.height, shrink)};
  is_narrow_ = chroma_side < mcu.width, is_low_ = chroma_side < mcu.height;
  const Size chroma{divide_up(size.width, 1 + is_narrow_), divide_up(size.height, 1 + is_low_)};
  if (is_narrow_ && (side == 1 || chroma.width <= 2)) return false;

  wanted_ = {covering(region.x, is_narrow_, mcu.width, frame.columns()),
             covering(region.y, is_low_, mcu.height, frame.rows())};
  size_t starts[3 + 1] = {Kernels::kPixelsAtOnce};
  for (int i = 0; i < frame.components; ++i) {
    Plane& plane = planes_[i] =
        i ? Plane{{}, {}, chroma_side, {chroma_side, chroma_side}, chroma} : Plane{{}, {}, side, mcu, size};
    plane.stride = wanted_.x.size() * plane.mcu.width + 2;  // with room for both edges
    starts[i + 1] = starts[i] + plane.stride * wanted_.y.size() * plane.mcu.height;
  }
  uint8_t* memory = memory_.reserve(starts[frame.components]);
  for (int i = 0; i < frame.components; ++i) planes_[i].data = memory + starts[i];
  return true;
}

void Planes::add(int64_t mcu, int64_t count, const Block* blocks) {
  const int64_t row = mcu / frame_->columns(), first = mcu % frame_->columns();
  const Span columns{std::max(first, wanted_.x.begin), std::min(first + count, wanted_.x.end)};
  if (row < wanted_.y.begin || row >= wanted_.y.end || columns.size() <= 0) return;
  const int step = frame_->blocks();
  for (int block = 0; block < step; ++block) {
    const int component = frame_->component_of(block), within = component ? 0 : block;
    const Plane& plane = planes_[component];
    const int64_t x = columns.begin * plane.mcu.width + within % frame_->across * plane.side;
    const int64_t y = row * plane.mcu.height + within / frame_->across * plane.side;
    kernels_.inverse_dct(plane.side, {blocks + (columns.begin - first) * step + block, step, columns.size()},
                         frame_->component[component].quantization,
                         {sample(plane, x, y), plane.mcu.width, plane.stride});
  }
}

void Planes::repeat_edges(const Plane& plane) const {
  for (int64_t y = wanted_.y.begin * plane.mcu.height; y < wanted_.y.end * plane.mcu.height; ++y) {
    if (!wanted_.x.begin) *sample(plane, -1, y) = *sample(plane, 0, y);
    if (wanted_.x.end == frame_->columns())
      *sample(plane, plane.size.width, y) = *sample(plane, plane.size.width - 1, y);
  }
}

// The region's part of a row, with one sample for each pixel.
const uint8_t* Planes::chroma_row(const Plane& plane, int64_t y, uint8_t* room) const {
  if (!is_narrow_) return sample(plane, region_.x.begin, y);
  const int64_t x = region_.x.begin / 2, near = y >> is_low_;
  const int64_t far = is_low_ ? std::clamp<int64_t>(near + (y % 2 ? 1 : -1), 0, plane.size.height - 1) : near;
  const int64_t count = divide_up(divide_up(region_.x.end, 2) - x, Kernels::kPixelsAtOnce) * Kernels::kPixelsAtOnce;
  kernels_.upsample(sample(plane, x, near), sample(plane, x, far), count, is_low_ ? Rounding{8, 7} : Rounding{4, 8},
                    room);
  return room + region_.x.begin % 2;
}

View Planes::finish(int channels, Buffer& out) {
  const Size size{region_.x.size(), region_.y.size()};
  const Plane& luma = planes_[0];
  if (frame_->components == 1 && channels == 1)
    return {sample(luma, region_.x.begin, region_.y.begin), size, 1, luma.stride};
  const int64_t room = size.width + 4 * Kernels::kPixelsAtOnce;
  uint8_t *pixels = out.reserve(3 * (size.width * size.height + Kernels::kPixelsAtOnce)),
          *rows = upsampled_.reserve(2 * room);
  if (is_narrow_) repeat_edges(planes_[1]), repeat_edges(planes_[2]);
  compiled_for(set_, [&] {
    for (int64_t y = region_.y.begin; y < region_.y.end; ++y) {
      uint8_t* rgb = pixels + 3 * size.width * (y - region_.y.begin);
      if (frame_->components == 1) {
        gray_to_rgb(sample(luma, region_.x.begin, y), size.width, rgb);
      } else {
        kernels_.to_rgb(sample(luma, region_.x.begin, y), chroma_row(planes_[1], y, rows),
                        chroma_row(planes_[2], y, rows + room), size.width, rgb);
      }
    }
  });
  return {pixels, size, 3, 3 * size.width};
}

}  // namespace feedline::jpeg
