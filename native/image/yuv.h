// A decoded frame of video, as a source of RGB.
#pragma once

#include <vector>

#include "image/pixels.h"
#include "instruction_set.h"

namespace feedline {

struct YuvFrame {
  struct Plane {
    const uint8_t* data;
    ptrdiff_t stride;
  };
  std::array<Plane, 3> planes;
  Size size, chroma_size;
  int bits;              // values of more than 8 take two bytes, the low one first
  int shift_x, shift_y;  // by which chroma is subsampled: 0 or 1
  bool is_centred;       // chroma lies between two columns, as in JPEG, and not on the left one
  bool is_full_range;
  float red_share, blue_share;  // of luma
};

// Chroma is interpolated linearly, and all is computed in floats.
class YuvSource final : public PixelSource {
 public:
  YuvSource(const YuvFrame& frame, InstructionSet set, Buffer& pixels) : frame_(frame), set_(set), pixels_(pixels) {}
  View read(const Region& region, int shrink) override;

 private:
  const YuvFrame& frame_;
  const InstructionSet set_;
  Buffer& pixels_;
};

}  // namespace feedline
