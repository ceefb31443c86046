#include "image/png/source.h"

#include <libdeflate.h>

#include <algorithm>

#include "image/png/filters.h"

namespace feedline {
namespace {

constexpr int64_t kBestCompression = 1032;  // of deflate

[[noreturn]] void leave_to_pillow() { throw Problem{Problem::kNotNative, {}}; }

// The colour of each value that a pixel of one sample can have.
class Palette {
 public:
  Palette(const png::Chunks& chunks, bool gives_indices) {
    const int levels = 1 << std::min(chunks.depth, 8);
    size_ = chunks.is_indexed ? chunks.palette.size() / 3 : levels;
    for (int value = 0; value < size_; ++value) {
      for (int i = 0; i < 3; ++i)
        rgb_[value][i] = chunks.is_indexed ? chunks.palette[3 * value + i] : value * 255 / (levels - 1);
      gray_[value] = gives_indices ? value : gray_of(rgb_[value]);
    }
  }

  // Of 16 bits, the high byte counts. False if a value has no colour.
  template <int kChannels>
  bool look_up(const uint8_t* row, const png::Chunks& chunks, Span columns, uint8_t* out) const {
    const int depth = std::min(chunks.depth, 8), pixel_bits = chunks.depth * chunks.samples;
    int largest = 0;
    for (uint64_t bit = columns.begin * pixel_bits, end = columns.end * pixel_bits; bit < end;
         bit += pixel_bits, out += kChannels) {
      const int value = static_cast<uint8_t>(row[bit / 8] << bit % 8) >> (8 - depth);
      largest = std::max(largest, value);
      std::memcpy(out, kChannels == 3 ? rgb_[value] : &gray_[value], kChannels == 3 ? 4 : 1);
    }
    return largest < size_;
  }

 private:
  int size_;
  uint8_t rgb_[256][4] = {}, gray_[256] = {};
};

// Drops alpha, and the low bytes of 16 bits.
void keep_rgb(const uint8_t* __restrict row, const png::Chunks& chunks, Span columns, uint8_t* __restrict out) {
  const int step = chunks.bytes_of(1), sample = chunks.depth / 8;
  row += columns.begin * step;
  if (step == 3) return void(std::memcpy(out, row, 3 * columns.size()));
  for (int64_t left = columns.size(); left; --left, row += step, out += 3) {
    if (sample == 1) {
      std::memcpy(out, row, 4);
    } else {
      out[0] = row[0], out[1] = row[2], out[2] = row[4];
    }
  }
}

}  // namespace

std::string PngSource::library() { return "libdeflate " LIBDEFLATE_VERSION_STRING; }

void PngSource::inflate() {
  size_t packed_bytes = 0;
  for (const std::string_view part : chunks_.data) packed_bytes += part.size();
  const size_t bytes = row_bytes_ * size().height;
  if (bytes / kBestCompression > packed_bytes) leave_to_pillow();
  uint8_t *const packed = pixels_.reserve(packed_bytes), *end = packed, *const rows = filtered_.reserve(bytes);
  for (const std::string_view part : chunks_.data)
    end = std::copy_n(reinterpret_cast<const uint8_t*>(part.data()), part.size(), end);
  const std::unique_ptr<libdeflate_decompressor, void (*)(libdeflate_decompressor*)> inflater(
      libdeflate_alloc_decompressor(), libdeflate_free_decompressor);
  if (!inflater) throw std::bad_alloc();
  if (libdeflate_zlib_decompress(inflater.get(), packed, packed_bytes, rows, bytes, nullptr)) leave_to_pillow();
  rows_ = rows;
}

void PngSource::open(std::string_view bytes, int64_t max_pixels) {
  auto chunks = png::read_chunks(bytes);
  if (!chunks || chunks->size.width > max_pixels / chunks->size.height) leave_to_pillow();
  chunks_ = std::move(*chunks);
  if (!channels_ && !chunks_.is_indexed && (chunks_.samples != 1 || chunks_.depth != 8)) leave_to_pillow();
  row_bytes_ = 1 + chunks_.bytes_of(size().width);
  if (header_only_) return;
  inflate();
  for (int64_t y = 0; y < size().height; ++y) {
    if (*filtered_row(y) > png::kPaeth) leave_to_pillow();
  }
}

int PngSource::orientation() const {
  if (chunks_.has_packed_metadata) leave_to_pillow();
  return chunks_.metadata.orientation();
}

// A pixel depends only on those above it and to its left, and on none above a row whose filter does not look up.
View PngSource::read(const Region& region, int) {
  int64_t top = region.y.begin;
  while (top && *filtered_row(top) >= png::kUp) --top;
  const bool has_colour = chunks_.samples >= 3;
  const int channels = has_colour ? 3 : std::max(channels_, 1);
  const int64_t bytes = chunks_.bytes_of(region.x.end), room = bytes + png::kOverrun,
                stride = region.x.size() * channels;
  uint8_t *above = pixels_.reserve(2 * room + stride * region.y.size()),
          *row = above + room, *const pixels = row + room;
  std::memset(above, 0, 2 * room);
  const Palette palette(chunks_, !channels_);
  const bool is_whole = compiled_for(set_, [&] {
    for (int64_t y = top; y < region.y.end; ++y, std::swap(row, above)) {
      png::unfilter(png::Filter{*filtered_row(y)}, filtered_row(y) + 1, above, bytes, chunks_.bytes_of(1), row);
      if (y < region.y.begin) continue;
      uint8_t* out = pixels + (y - region.y.begin) * stride;
      if (has_colour) {
        keep_rgb(row, chunks_, region.x, out);
      } else if (!channels_ && chunks_.depth == 8) {
        std::memcpy(out, row + region.x.begin, stride);
      } else if (!(channels == 3 ? palette.look_up<3>(row, chunks_, region.x, out)
                                 : palette.look_up<1>(row, chunks_, region.x, out))) {
        return false;
      }
    }
    return true;
  });
  if (!is_whole) leave_to_pillow();
  const View view{pixels, {region.x.size(), region.y.size()}, channels, stride};
  return has_colour && channels_ == 1 ? make_gray(view) : view;
}

}  // namespace feedline
