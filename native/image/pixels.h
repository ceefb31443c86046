// The words that the image kernels share.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <limits>
#include <memory>
#include <string>

namespace feedline {

struct Size {
  int64_t width = 0, height = 0;
  bool operator==(const Size& other) const { return width == other.width && height == other.height; }
  std::string text() const { return std::to_string(width) + "x" + std::to_string(height); }
};

struct Span {
  int64_t begin = 0, end = 0;
  int64_t size() const { return end - begin; }
};

struct Region {
  Span x, y;
};

using Fill = std::array<float, 3>;  // by channel, counting round

// What a picture's values are. Only resampling and filling need to know: all else takes their bytes for channels.
enum class Item { kByte, kUint16, kFloat };

// Calls it with a value of that type.
template <typename Function>
void with_type_of(Item item, Function function) {
  item == Item::kByte ? function(uint8_t{}) : item == Item::kUint16 ? function(uint16_t{}) : function(float{});
}

template <typename Value>
Value nearest_value(float value) {
  if constexpr (std::is_floating_point_v<Value>) return value;
  return static_cast<Value>(std::clamp<float>(value + 0.5f, 0, std::numeric_limits<Value>::max()));
}

// Writes pixels of `channels` bytes each.
inline void paint(const Fill& fill, Item item, int channels, int64_t pixels, uint8_t* out) {
  with_type_of(item, [&](auto value) {
    for (size_t i = 0; i < channels / sizeof value; ++i) {
      value = static_cast<decltype(value)>(fill[i % fill.size()]);
      std::memcpy(out + i * sizeof value, &value, sizeof value);
    }
  });
  for (int64_t done = channels, all = pixels * channels; done < all; done *= 2) {
    std::memcpy(out + done, out, std::min(done, all - done));
  }
}

// Pillow's weights.
inline uint8_t gray_of(const uint8_t* rgb) {
  return static_cast<uint8_t>((rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 0x8000) >> 16);
}

// Interleaved 8-bit pixels that belong to someone else.
struct View {
  const uint8_t* data = nullptr;
  Size size;
  int channels = 0;
  ptrdiff_t stride = 0;

  const uint8_t* row(int64_t y) const { return data + y * stride; }
  View part(const Region& region) const {
    return {row(region.y.begin) + region.x.begin * channels, {region.x.size(), region.y.size()}, channels, stride};
  }
};

// Overwrites the start of each row of RGB pixels, which must be a decoder's own.
inline View make_gray(View rgb) {
  for (int64_t y = 0; y < rgb.size.height; ++y) {
    uint8_t* row = const_cast<uint8_t*>(rgb.row(y));
    for (int64_t x = 0; x < rgb.size.width; ++x) row[x] = gray_of(row + 3 * x);
  }
  rgb.channels = 1;
  return rgb;
}

inline void prefetch(const uint8_t* bytes, int64_t count) {
  for (int64_t at = 0; at < count; at += 64) __builtin_prefetch(bytes + at);
}

// Why a picture was not finished. Python turns it into an exception or hands the picture to Pillow.
struct Problem {
  enum Kind { kNotNative, kDamaged, kUnfit };
  Kind kind;
  std::string message;
};

// Scratch memory that only grows, and is not cleared.
class Buffer {
 public:
  // Vector kernels may touch this much past the end.
  static constexpr size_t kSlack = 64;

  uint8_t* reserve(size_t bytes) {
    if (!data_ || bytes > capacity_) {
      data_.reset();
      data_.reset(new uint8_t[bytes + kSlack]);
      capacity_ = bytes;
    }
    return data_.get();
  }
  uint8_t* release() { return data_.release(); }

 private:
  std::unique_ptr<uint8_t[]> data_;
  size_t capacity_ = 0;
};

// Something that can produce any region of a picture.
class PixelSource {
 public:
  virtual ~PixelSource() = default;
  // The largest power of two by which it can shrink the picture while reading it.
  virtual int max_shrink() const { return 1; }
  // `region` is in the coordinates of the shrunken picture.
  virtual View read(const Region& region, int shrink) = 0;
};

class MemorySource final : public PixelSource {
 public:
  explicit MemorySource(const View& view) : view_(view) {}
  View read(const Region& region, int) override { return view_.part(region); }

 private:
  View view_;
};

}  // namespace feedline
