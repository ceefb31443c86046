// Decodes a region of a still WebP file with libwebp. What it refuses is left to Pillow, as kNotNative.
#pragma once

#include "image/orientation.h"
#include "image/pixels.h"

namespace feedline {

class WebPSource final : public PixelSource {
 public:
  WebPSource(int channels, Buffer& pixels) : channels_(channels), pixels_(pixels) {}

  static std::string library();

  void open(std::string_view bytes, int64_t max_pixels);
  Size size() const { return size_; }
  int orientation() const { return metadata_.orientation(); }
  View read(const Region& region, int shrink) override;

 private:
  const int channels_;
  Buffer& pixels_;
  std::string_view frame_;
  Metadata metadata_;
  Size size_;
};

}  // namespace feedline
