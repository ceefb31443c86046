// From coefficients to the pixels of a region, exactly as libjpeg's accurate inverse DCT and smooth upsampling give
// them.
#pragma once

#include "image/jpeg/kernels.h"

namespace feedline::jpeg {

class Planes {
 public:
  explicit Planes(InstructionSet set) : set_(set), kernels_(jpeg::kernels_for(set)) {}

  // `region` is of the shrunken picture. False where libjpeg would repeat chroma samples and not interpolate them.
  bool start(const Frame& frame, const Region& region, int shrink);
  const Region& wanted() const { return wanted_; }  // the MCUs that the region needs
  // Consecutive MCUs of one row. Those that are not wanted are left out.
  void add(int64_t mcu, int64_t count, const Block* blocks);
  View finish(int channels, Buffer& out);  // colour is given as RGB, whatever `channels` says

 private:
  struct Plane {
    uint8_t* data;
    ptrdiff_t stride;
    int side;   // of a block, in samples
    Size mcu;   // in samples
    Size size;  // of the whole picture
  };

  // By the picture's coordinates.
  uint8_t* sample(const Plane& plane, int64_t x, int64_t y) const {
    return plane.data + (y - wanted_.y.begin * plane.mcu.height) * plane.stride + x - wanted_.x.begin * plane.mcu.width;
  }
  void repeat_edges(const Plane& plane) const;
  const uint8_t* chroma_row(const Plane& plane, int64_t y, uint8_t* room) const;

  const InstructionSet set_;
  const Kernels& kernels_;
  const Frame* frame_;
  Region region_, wanted_;
  bool is_narrow_, is_low_;  // whether chroma has half the samples across, and down
  Plane planes_[3];
  Buffer memory_, upsampled_;
};

}  // namespace feedline::jpeg
