// The inverse DCT and the colour conversion, for each instruction set.
#pragma once

#include "image/jpeg/frame.h"
#include "instruction_set.h"

namespace feedline::jpeg {

// libjpeg's accurate inverse DCT rounds only after the columns and after the rows, so each of those passes is exactly a
// product with a matrix of integers. These are the matrices' upper halves, by output and frequency; in the lower, the
// odd frequencies change sign. The smaller sides shrink a block.
template <int kSide>
struct Dct;
template <>
struct Dct<8> {
  static constexpr int kColumnShift = 11, kRowShift = 18;
  static constexpr int kWeights[4][8] = {{8192, 11363, 10703, 9633, 8192, 6437, 4433, 2260},
                                         {8192, 9633, 4433, -2259, -8192, -11362, -10704, -6436},
                                         {8192, 6437, -4433, -11362, -8192, 2261, 10704, 9633},
                                         {8192, 2260, -10703, -6436, 8192, 9633, -4433, -11363}};
};
template <>
struct Dct<4> {
  static constexpr int kColumnShift = 12, kRowShift = 19;
  static constexpr int kWeights[2][8] = {{16384, 20995, 15137, 7373, 0, -4926, -6270, -4176},
                                         {16384, 8697, -15137, -17799, 0, 11893, 6270, -1730}};
};
template <>
struct Dct<2> {
  static constexpr int kColumnShift = 13, kRowShift = 20;
  static constexpr int kWeights[1][8] = {{32768, 29692, 0, -10426, 0, 6967, 0, -5906}};
};

// JFIF's factors from Cb and Cr, in 16 bits, as libjpeg rounds them.
constexpr int kRedOfCr = 91881, kGreenOfCb = -22554, kGreenOfCr = -46802, kBlueOfCb = 116130;

struct Blocks {
  const Block* first;
  ptrdiff_t step;
  int64_t count;
};

struct Squares {
  uint8_t* first;
  ptrdiff_t step, stride;  // to the next square, and to the next row within one
};

// In sixteenths. libjpeg rounds neighbouring outputs differently, so that the errors cancel.
struct Rounding {
  uint16_t left, right;
};

struct Kernels {
  static constexpr int kPixelsAtOnce = 32;

  // Coefficients that no picture gives wrap round when they are dequantised, and are clipped after each pass.
  void (*inverse_dct)(int side, Blocks blocks, const Block& quantization, Squares out);
  // Makes two outputs of each sample. Each is three quarters of the nearest sample and one quarter of the next, in both
  // directions. This and `to_rgb` may go on to a multiple of kPixelsAtOnce.
  void (*upsample)(const uint8_t* near, const uint8_t* far, int64_t count, Rounding rounding, uint8_t* out);
  void (*to_rgb)(const uint8_t* luma, const uint8_t* cb, const uint8_t* cr, int64_t count, uint8_t* out);
};

extern const Kernels kPortableKernels;
const Kernels& kernels_for(InstructionSet set);

}  // namespace feedline::jpeg
