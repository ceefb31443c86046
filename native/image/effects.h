// What is done to a whole picture of bytes after its geometry: colour, and warps. The results are Pillow's.
#pragma once

#include <variant>

#include "image/step.h"
#include "instruction_set.h"

namespace feedline {

struct Recolor {
  enum Kind {
    kBrightness,
    kContrast,
    kSaturation,
    kHue,
    kSharpness,
    kPosterize,
    kSolarize,
    kAutoContrast,
    kEqualize,
    kGray
  };
  Kind kind;
  double amount = 0;  // a factor; turns of hue; bits; a threshold; for kGray, the channels of the result
};

struct Warp {
  std::array<double, 6> matrix;  // from a place in the result to one in the source
  Interpolation interpolation;
  Fill fill;
};

// Both take contiguous pixels, and write as many to `out`. `recolor` needs one channel or three.
void recolor(const Recolor& how, const View& source, uint8_t* out, InstructionSet set);
void warp(const Warp& how, const View& source, uint8_t* out);

}  // namespace feedline
