// Plain loops, shaped so that compilers vectorise them for NEON and SSE2.
#include "image/jpeg/kernels.h"

namespace feedline::jpeg {
namespace {

uint8_t clipped(int value) { return static_cast<uint8_t>(std::clamp(value, 0, 255)); }

// Transforms eight lines at once; `in[frequency][line]`.
template <int kSide, int kShift>
void transform(const int16_t (&in)[8][8], int16_t (&out)[8][8]) {
  const auto rounded = [](uint32_t sum) {
    return static_cast<int16_t>(std::clamp(static_cast<int32_t>(sum + (1 << (kShift - 1))) >> kShift, -32768, 32767));
  };
#pragma GCC unroll 4
  for (int output = 0; output < kSide / 2; ++output) {
#pragma GCC unroll 1
    for (int line = 0; line < 8; ++line) {
      uint32_t even = 0, odd = 0;
      for (int frequency = 0; frequency < 8; frequency += 2) {
        even += Dct<kSide>::kWeights[output][frequency] * in[frequency][line];
        odd += Dct<kSide>::kWeights[output][frequency + 1] * in[frequency + 1][line];
      }
      out[output][line] = rounded(even + odd);
      out[kSide - 1 - output][line] = rounded(even - odd);
    }
  }
}

template <int kSide>
void inverse_dct_of(const Block& block, const Block& quantization, uint8_t* out, ptrdiff_t stride) {
  if constexpr (kSide == 1) {
    *out = clipped(128 + ((static_cast<int16_t>(block.at[0] * quantization.at[0]) + 4) >> 3));
  } else {
    int16_t in[8][8], done[8][8] = {};
    for (int rank = 0; rank < 8; rank += 2) {
      for (int line = 0, at = 8 * rank; line < 8; ++line, at += 2) {
        in[kFrequencies[rank]][line] = static_cast<int16_t>(block.at[at] * quantization.at[at]);
        in[kFrequencies[rank + 1]][line] = static_cast<int16_t>(block.at[at + 1] * quantization.at[at + 1]);
      }
    }
    transform<kSide, Dct<kSide>::kColumnShift>(in, done);
    for (int rank = 0; rank < 8; ++rank) {
      for (int y = 0; y < 8; ++y) in[kFrequencies[rank]][y] = done[y][rank];
    }
    transform<kSide, Dct<kSide>::kRowShift>(in, done);
    uint8_t bytes[kSide][8];
    for (int x = 0; x < kSide; ++x) {
      for (int y = 0; y < 8; ++y) bytes[x][y] = clipped(128 + done[x][y]);
    }
    for (int y = 0; y < kSide; ++y) {
      for (int x = 0; x < kSide; ++x) out[y * stride + x] = bytes[x][y];
    }
  }
}

void inverse_dct(int side, Blocks blocks, const Block& quantization, Squares out) {
  const auto of_one = side == 8   ? inverse_dct_of<8>
                      : side == 4 ? inverse_dct_of<4>
                      : side == 2 ? inverse_dct_of<2>
                                  : inverse_dct_of<1>;
  for (int64_t i = 0; i < blocks.count; ++i) {
    of_one(blocks.first[i * blocks.step], quantization, out.first + i * out.step, out.stride);
  }
}

void to_rgb(const uint8_t* luma, const uint8_t* cb, const uint8_t* cr, int64_t count, uint8_t* out) {
  constexpr int kHalf = 1 << 15;
  for (int64_t start = 0; start < count; start += Kernels::kPixelsAtOnce) {
    uint8_t planes[3][Kernels::kPixelsAtOnce];
    for (int i = 0; i < Kernels::kPixelsAtOnce; ++i) {
      const int16_t y = luma[start + i], blue = cb[start + i] - 128, red = cr[start + i] - 128;
      planes[0][i] = clipped(y + ((kRedOfCr * red + kHalf) >> 16));
      planes[1][i] = clipped(y + ((kGreenOfCb * blue + kGreenOfCr * red + kHalf) >> 16));
      planes[2][i] = clipped(y + ((kBlueOfCb * blue + kHalf) >> 16));
    }
    for (int i = 0; i < Kernels::kPixelsAtOnce; ++i) {
      for (int channel = 0; channel < 3; ++channel) *out++ = planes[channel][i];
    }
  }
}

}  // namespace

const Kernels kPortableKernels{inverse_dct, to_rgb};

}  // namespace feedline::jpeg
