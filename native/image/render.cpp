#include "image/render.h"

#include <algorithm>
#include <cstring>

#include "image/opencv.h"

namespace feedline {
namespace {

// Reduced-scale decoding stops while the picture is still this many times its final size, which keeps it near 40 dB
// or better against resampling the whole.
constexpr int kOversampling = 2;
constexpr int kRowsAhead = 3, kRowsWorthATable = 16;

// How many stored pixels of the first shrunken one lie outside the axis.
int64_t lead(const Axis& axis, int shrink) {
  return axis.step > 0 ? axis.origin % shrink : shrink - 1 - axis.origin % shrink;
}

// From shrunken pixels counted along the axis to shrunken pixels as they are stored.
Span stored_span(const Axis& axis, Span span, int shrink) {
  const int64_t origin = axis.origin / shrink;
  return axis.step > 0 ? Span{origin + span.begin, origin + span.end}
                       : Span{origin + 1 - span.end, origin + 1 - span.begin};
}

// In tiles, so that the rows being read stay in cache.
template <int kChannels>
void transpose(const View& stored, uint8_t* out) {
  constexpr int64_t kTile = 32;
  const auto [width, height] = stored.size;
  const int channels = kChannels ? kChannels : stored.channels;
  for (int64_t top = 0; top < height; top += kTile) {
    for (int64_t x = 0; x < width; ++x) {
      for (int64_t y = top; y < std::min(top + kTile, height); ++y) {
        std::memcpy(out + (x * height + y) * channels, stored.row(y) + x * channels, channels);
      }
    }
  }
}

View upside_down(const View& view) { return {view.row(view.size.height - 1), view.size, view.channels, -view.stride}; }

template <int kBytes>
void pick(const uint8_t* row, int bytes, const Filter& across, uint8_t* __restrict out) {
  const int32_t* first = across.first.data();
  const int64_t size = kBytes ? kBytes : bytes;
  for (int64_t x = 0, count = across.outputs; x < count; ++x) std::memcpy(out + x * size, row + first[x] * size, size);
}

}  // namespace

int shrink_for(const Pass& pass, int most) {
  const bool is_smooth =
      pass.interpolation == Interpolation::kBilinear || pass.interpolation == Interpolation::kBicubic;
  int shrink = pass.after && is_smooth ? most : 1;
  while (shrink > 1 && (pass.before.x.size < kOversampling * shrink * pass.scaled.width ||
                        pass.before.y.size < kOversampling * shrink * pass.scaled.height)) {
    shrink /= 2;
  }
  return shrink;
}

// `wanted` is counted along the axes of pass.before.
View Renderer::read_upright(const Pass& pass, PixelSource& source, Region wanted, int shrink) {
  const Span x = stored_span(pass.before.x, wanted.x, shrink), y = stored_span(pass.before.y, wanted.y, shrink);
  View view = source.read(pass.transposed ? Region{y, x} : Region{x, y}, shrink);
  const bool mirrored = pass.before.x.step < 0;
  if (pass.transposed || mirrored) {
    const ptrdiff_t stride = x.size() * view.channels;
    uint8_t* upright = upright_.reserve(stride * y.size());
    if (pass.transposed) {
      (view.channels == 3 ? transpose<3> : transpose<0>)(mirrored ? upside_down(view) : view, upright);
    } else {
      for (int64_t row = 0; row < y.size(); ++row) {
        kernels_.mirror(view.row(row), x.size(), view.channels, upright + row * stride);
      }
    }
    view = {upright, {x.size(), y.size()}, view.channels, stride};
  }
  return pass.before.y.step < 0 ? upside_down(view) : view;
}

// `row_at(i)` gives the filled part of the window's i-th filled row.
template <typename RowAt>
void Renderer::write_rows(const Window& window, const Fill& fill, const Canvas& canvas, RowAt row_at) {
  const auto [width, height] = window.size();
  const int channels = canvas.channels;
  const size_t row_bytes = width * channels;
  uint8_t* blank = padded_.reserve(2 * row_bytes);
  uint8_t* framed = blank + row_bytes;
  if (window.padded()) paint(fill, item_, channels, 2 * width, blank);
  for (int64_t y = 0; y < height; ++y) {
    const uint8_t* row = blank;
    if (y >= window.y.filled.begin && y < window.y.filled.end && window.x.filled.size()) {
      row = row_at(y - window.y.filled.begin);
      if (window.x.padded()) {
        std::memcpy(framed + window.x.filled.begin * channels, row, window.x.filled.size() * channels);
        row = framed;
      }
    }
    if (const Normalization* how = canvas.normalization) {
      uint8_t* out = canvas.data + y * (how->planar ? width : row_bytes) * how->item_bytes;
      const ptrdiff_t plane = how->reversed ? -width * height : width * height;
      if (how->reversed) out -= (channels - 1) * plane * how->item_bytes;
      kernels_.normalize(row, width, channels, *how, plane, out);
    } else {
      std::memcpy(canvas.data + y * row_bytes, row, row_bytes);
    }
  }
  kernels_.finish();
}

// A cubic overshoots and is clipped between the two directions, so only Pillow's order gives Pillow's pixels.
void Renderer::resample_across_first(const Pass& pass, const View& view, const Canvas& canvas) {
  const int64_t row_bytes = view.size.width * view.channels, stride = across_.padded_outputs * view.channels;
  const int64_t overrun = across_.groups * Filter::kGroup * view.channels + Buffer::kSlack;
  uint8_t* row = blended_.reserve(std::max(stride, row_bytes + overrun));
  uint8_t* narrowed = resampled_.reserve(stride * view.size.height);
  for (int64_t y = 0; y < view.size.height; ++y) {
    // The kernel reads past a row's end, which does no harm where that is within the rows after it.
    const bool is_inside = (view.size.height - 1 - y) * view.stride >= overrun;
    if (!is_inside) std::memcpy(row, view.row(y), row_bytes);
    kernels_.resample_across(is_inside ? view.row(y) : row, view.channels, across_, narrowed + y * stride);
  }
  write_rows(*pass.after, pass.fill, canvas, [&](int64_t y) {
    kernels_.resample_down({narrowed, {across_.outputs, view.size.height}, view.channels, stride}, down_, y, row);
    return row;
  });
}

// Masks go this way, and most of their rows are like the one before.
void Renderer::resample_nearest(const Pass& pass, const View& view, const Canvas& canvas) {
  uint8_t* picked = resampled_.reserve(across_.outputs * view.channels);
  const uint8_t* latest = nullptr;
  write_rows(*pass.after, pass.fill, canvas, [&](int64_t y) {
    const uint8_t* row = view.row(down_.first[y]);
    if (!latest || (row != latest && std::memcmp(row, latest, view.size.width * view.channels))) {
      (view.channels == 1 ? pick<1> : view.channels == 3 ? pick<3> : pick<0>)(row, view.channels, across_, picked);
    }
    latest = row;
    return picked;
  });
}

template <typename Value>
void Renderer::resample_wide(const Pass& pass, const View& view, const Canvas& canvas) {
  constexpr float kUnit = 1.0f / (1 << Filter::kPrecision);
  const int64_t channels = view.channels / sizeof(Value), count = view.size.width * channels;
  auto* blended = reinterpret_cast<float*>(blended_.reserve(count * sizeof(float)));
  auto* resampled = reinterpret_cast<Value*>(resampled_.reserve(across_.outputs * view.channels));
  write_rows(*pass.after, pass.fill, canvas, [&](int64_t y) {
    std::fill_n(blended, count, 0.0f);
    for (int32_t tap = 0; tap < down_.taps[y]; ++tap) {
      const auto* row = reinterpret_cast<const Value*>(view.row(down_.first[y] + tap));
      const float weight = down_.weights[down_.at(y, tap)] * kUnit;
      for (int64_t i = 0; weight && i < count; ++i) blended[i] += weight * row[i];  // a NaN spreads no further
    }
    for (int64_t x = 0; x < across_.outputs; ++x) {
      for (int64_t channel = 0; channel < channels; ++channel) {
        float sum = 0;
        for (int32_t tap = 0; tap < across_.taps[x]; ++tap) {
          const float weight = across_.weights[across_.at(x, tap)] * kUnit;
          if (weight) sum += weight * blended[(across_.first[x] + tap) * channels + channel];
        }
        resampled[x * channels + channel] = nearest_value<Value>(sum);
      }
    }
    return reinterpret_cast<const uint8_t*>(resampled);
  });
}

void Renderer::resample(const Pass& pass, PixelSource& source, const Canvas& canvas) {
  const Window &before = pass.before, &after = *pass.after;
  const int shrink = shrink_for(pass, source.max_shrink());
  const double unit = 1.0 / shrink;
  across_.build(lead(before.x, shrink) * unit, before.x.size * unit, pass.scaled.width, after.x, pass.interpolation);
  down_.build(lead(before.y, shrink) * unit, before.y.size * unit, pass.scaled.height, after.y, pass.interpolation);
  const View view = read_upright(pass, source, {across_.inputs, down_.inputs}, shrink);

  if (pass.interpolation == Interpolation::kNearest) return resample_nearest(pass, view, canvas);
  if (item_ == Item::kUint16) return resample_wide<uint16_t>(pass, view, canvas);
  if (item_ == Item::kFloat) return resample_wide<float>(pass, view, canvas);
  if (view.channels == 3 && down_.outputs >= kRowsWorthATable) across_.build_rgb();
  if (pass.interpolation == Interpolation::kBicubic) return resample_across_first(pass, view, canvas);

  // Down first: that direction vectorises best, and it leaves fewer rows for the other.
  uint8_t* blended = blended_.reserve((view.size.width + across_.groups * Filter::kGroup) * view.channels);
  uint8_t* resampled = resampled_.reserve(across_.padded_outputs * view.channels);
  int64_t fetched = 0;
  write_rows(after, pass.fill, canvas, [&](int64_t y) {
    // The rows of a crop lie apart, which the hardware's prefetcher does not foresee.
    for (; fetched < std::min<int64_t>(down_.first[y] + down_.taps[y] + kRowsAhead, view.size.height); ++fetched) {
      prefetch(view.row(fetched), view.size.width * view.channels);
    }
    kernels_.resample_down(view, down_, y, blended);
    kernels_.resample_across(blended, view.channels, across_, resampled);
    return resampled;
  });
}

template <typename Value>
void Renderer::resize_as_opencv(const Pass& pass, PixelSource& source, const Canvas& canvas) {
  OpenCvResize<Value> resize(pass);
  const View view = read_upright(pass, source, resize.inputs(), 1);
  write_rows(Window(pass.after->size()), {}, canvas, [&](int64_t y) { return resize.row(view, y); });
}

void Renderer::render(const Pass& pass, PixelSource& source, const Canvas& canvas) {
  if (pass.interpolation >= Interpolation::kOpenCvNearest && pass.interpolation <= Interpolation::kOpenCvLanczos) {
    return item_ == Item::kFloat ? resize_as_opencv<float>(pass, source, canvas)
                                 : resize_as_opencv<uint8_t>(pass, source, canvas);
  }
  const Window& window = pass.last();
  const bool shows_pixels = window.x.filled.size() && window.y.filled.size();
  if (pass.after && shows_pixels) return resample(pass, source, canvas);
  const View view = shows_pixels ? read_upright(pass, source, {window.x.filled, window.y.filled}, 1) : View{};
  write_rows(window, pass.fill, canvas, [&](int64_t y) { return view.row(y); });
}

}  // namespace feedline
