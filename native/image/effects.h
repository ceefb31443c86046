// What is done to a whole picture after a pass: colour and warps as in Pillow, blurs and borders as in torchvision.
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
    kSolarizeAdd,
    kGray
  };
  Kind kind;
  double amount = 0;  // a factor; turns of hue; bits; a threshold; what is added; for kGray, the channels of the result
};

struct Warp {
  std::array<double, 6> matrix;  // from a place in the result to one in the source
  Interpolation interpolation;
  Fill fill;
  Size size{};  // of the result; the planner fills it in where it stays the same
};

struct Blur {
  Size kernel;
  double sigma;
};

// Padding that repeats the picture.
struct Extension {
  Pad pad;
  Size size;  // of the result
};

// All take contiguous pixels. `recolor` needs one channel or three, and it and `blur` need bytes.
void recolor(const Recolor& how, const View& source, uint8_t* out, InstructionSet set);
void warp(const Warp& how, const View& source, Item item, uint8_t* out, InstructionSet set);
void blur(const Blur& how, const View& source, uint8_t* out, InstructionSet set);
void extend(const Extension& how, const View& source, uint8_t* out);

// Which pixel of an axis shows at a place that may lie beyond it.
inline int64_t folded(int64_t place, int64_t size, Border border) {
  if (0 <= place && place < size) return place;
  if (border == Border::kEdge || size == 1) return std::clamp<int64_t>(place, 0, size - 1);
  const int64_t period = border == Border::kReflect ? 2 * size - 2 : 2 * size;
  place = (place % period + period) % period;
  return place < size ? place : period - place - (border == Border::kSymmetric);
}

}  // namespace feedline
