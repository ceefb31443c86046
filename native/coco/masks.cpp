// COCO defines an edge as a line of points on the fine grid, one for each step along its longer axis. A column of
// pixels is crossed where that line passes the column's middle, at the upper of the two points there. Only those
// crossings are worked out here, so the time does not depend on how far outside the picture a polygon reaches.
#include "coco/masks.h"

#include <algorithm>
#include <cstdlib>
#include <cstring>

namespace feedline::coco {
namespace {

constexpr int kMiddle = kFine / 2;  // a pixel's middle lies between this step of the grid and the next

// The first pixel whose middle lies beyond that place on the grid.
int64_t pixel_after(int64_t fine, int64_t size) { return std::clamp<int64_t>((fine + kMiddle) / kFine, 0, size); }

}  // namespace

bool MaskPainter::paint(const int32_t* parts, size_t size, int64_t height, int64_t width, uint8_t* out) {
  height_ = height, width_ = width;
  std::memset(out, 0, height * width);
  for (const int32_t* const end = parts + size; parts < end;) {
    const bool is_polygon = *parts > 0;
    const int64_t count = std::abs(int64_t{*parts++});
    if (count > end - parts || (is_polygon && count % 2)) return false;
    crossings_.clear();
    for (int64_t i = 0; is_polygon && i < count; i += 2) cross_edge(parts + i, parts + (i + 2) % count);
    if (!is_polygon && !cross_runs(parts, count)) return false;
    fill(out);
    parts += count;
  }
  return true;
}

void MaskPainter::cross_edge(const int32_t* from, const int32_t* to) {
  const int64_t first = pixel_after(std::min(from[0], to[0]), width_);
  const int64_t end = pixel_after(std::max(from[0], to[0]), width_);
  if (first == end) return;
  const int along = std::abs(int64_t{to[1]} - from[1]) > std::abs(int64_t{to[0]} - from[0]), across = 1 - along;
  if (from[along] > to[along]) std::swap(from, to);
  const int64_t steps = int64_t{to[along]} - from[along];
  const double slope = (static_cast<double>(to[across]) - from[across]) / steps;
  const auto point = [&](int64_t step) { return static_cast<int64_t>(from[across] + slope * step + 0.5); };
  for (int64_t column = first; column < end; ++column) {
    const int64_t middle = kFine * column + kMiddle;
    int64_t upper;
    if (along == 0) {
      upper = std::min(point(middle - from[0]), point(middle + 1 - from[0]));
    } else {
      int64_t before = 0;
      for (int64_t after = steps; after - before > 1;) {
        const int64_t step = (before + after) / 2;
        ((point(step) > middle) == (slope > 0) ? after : before) = step;
      }
      upper = from[1] + before;
    }
    crossings_.push_back({column, pixel_after(upper, height_)});
  }
}

bool MaskPainter::cross_runs(const int32_t* runs, size_t count) {
  int64_t start = 0;
  for (size_t i = 0; i < count; ++i) {
    const int64_t end = start + runs[i];
    if (end < start || end > height_ * width_) return false;
    for (int64_t column = start / height_; i % 2 && column * height_ < end; ++column) {
      crossings_.push_back({column, std::max<int64_t>(start - column * height_, 0)});
      crossings_.push_back({column, std::min(end - column * height_, height_)});
    }
    start = end;
  }
  return true;
}

// Row by row within the crossings' box, which the compiler vectorises, and not down each column.
void MaskPainter::fill(uint8_t* out) {
  int64_t left = width_, right = 0, top = height_, bottom = 0;
  for (const auto [column, row] : crossings_) {
    left = std::min(left, column), right = std::max(right, column + 1);
    top = std::min(top, row), bottom = std::max(bottom, row);
  }
  if (top >= bottom) return;
  const int64_t span = right - left, stride = width_;
  inside_.assign((bottom - top + 1) * span, 0);
  for (const auto [column, row] : crossings_) inside_[(row - top) * span + column - left] ^= 1;
  for (int64_t row = top; row < bottom; ++row) {
    const uint8_t* const here = inside_.data() + (row - top) * span;
    uint8_t* const below = inside_.data() + (row - top + 1) * span;
    uint8_t* const pixels = out + row * stride + left;
    for (int64_t x = 0; x < span; ++x) below[x] ^= here[x];
    for (int64_t x = 0; x < span; ++x) pixels[x] |= here[x];
  }
}

}  // namespace feedline::coco
