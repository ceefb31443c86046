// Plain loops, shaped so that compilers vectorise them for NEON and SSE2.
#include "image/jpeg/kernels.h"

namespace feedline::jpeg {
namespace {

uint8_t clipped(int16_t value) { return static_cast<uint8_t>(std::min<int16_t>(std::max<int16_t>(value, 0), 255)); }

// Eight lines of eight.
using Square = std::array<int16_t, 64>;

// Interleaving the two halves rotates the six bits of each index by one, so three times that swaps row and column.
inline Square transposed(Square square) {
#pragma GCC unroll 3
  for (int turn = 0; turn < 3; ++turn) {
    const Square before = square;
#pragma GCC unroll 1
    for (int i = 0; i < 32; ++i) square[2 * i] = before[i], square[2 * i + 1] = before[32 + i];
  }
  return square;
}

// Transforms the columns. The rows of `in` are in the order of kFrequencies.
template <int kSide, int kShift>
inline Square transformed(const Square& in) {
  const auto rounded = [](uint32_t sum) {
    const int32_t value = static_cast<int32_t>(sum + (1 << (kShift - 1))) >> kShift;
    return static_cast<int16_t>(kShift >= 16 ? value : std::clamp(value, -32768, 32767));
  };
  Square out{};
#pragma GCC unroll 1
  for (int line = 0; line < 8; ++line) {
#pragma GCC unroll 4
    for (int output = 0; output < kSide / 2; ++output) {
      uint32_t even = 0, odd = 0;
#pragma GCC unroll 4
      for (int rank = 0; rank < 4; ++rank) {
        even += Dct<kSide>::kWeights[output][kFrequencies[rank]] * in[8 * rank + line];
        odd += Dct<kSide>::kWeights[output][kFrequencies[rank + 4]] * in[8 * (rank + 4) + line];
      }
      out[8 * output + line] = rounded(even + odd);
      out[8 * (kSide - 1 - output) + line] = rounded(even - odd);
    }
  }
  return out;
}

template <int kSide>
void inverse_dct_of(const Block& block, const Block& quantization, uint8_t* out, ptrdiff_t stride) {
  if constexpr (kSide == 1) {
    *out = clipped(128 + ((static_cast<int16_t>(block.at[0] * quantization.at[0]) + 4) >> 3));
  } else {
    Square square;
    for (int rank = 0; rank < 8; rank += 2) {
#pragma GCC unroll 1
      for (int line = 0; line < 8; ++line) {
        const int at = 8 * rank + 2 * line;
        square[8 * rank + line] = static_cast<int16_t>(block.at[at] * quantization.at[at]);
        square[8 * rank + 8 + line] = static_cast<int16_t>(block.at[at + 1] * quantization.at[at + 1]);
      }
    }
    square = transposed(transformed<kSide, Dct<kSide>::kColumnShift>(square));
    square = transposed(transformed<kSide, Dct<kSide>::kRowShift>(square));
    uint8_t bytes[8 * kSide];
#pragma GCC unroll 1
    for (int i = 0; i < 8 * kSide; ++i) bytes[i] = clipped(128 + square[i]);
    for (int y = 0; y < kSide; ++y) std::memcpy(out + y * stride, bytes + 8 * y, kSide);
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

void upsample(const uint8_t* __restrict near, const uint8_t* __restrict far, int64_t count, Rounding rounding,
              uint8_t* __restrict out) {
  const auto column = [&](int64_t x) { return static_cast<uint16_t>(3 * near[x] + far[x]); };
  for (int64_t x = 0; x < count; ++x) {
    out[2 * x] = static_cast<uint16_t>(3 * column(x) + column(x - 1) + rounding.left) >> 4;
    out[2 * x + 1] = static_cast<uint16_t>(3 * column(x) + column(x + 1) + rounding.right) >> 4;
  }
}

void to_rgb(const uint8_t* luma, const uint8_t* cb, const uint8_t* cr, int64_t count, uint8_t* out) {
  constexpr int kOne = 1 << 16, kHalf = kOne / 2;
  for (int64_t start = 0; start < count; start += Kernels::kPixelsAtOnce) {
    uint8_t planes[3][Kernels::kPixelsAtOnce];
    for (int i = 0; i < Kernels::kPixelsAtOnce; ++i) {
      const int16_t y = luma[start + i], blue = cb[start + i] - 128, red = cr[start + i] - 128;
      // With their whole parts taken out, the factors fit 16 bits.
      planes[0][i] = clipped(y + red + (((kRedOfCr - kOne) * red + kHalf) >> 16));
      planes[1][i] = clipped(y - red + ((kGreenOfCb * blue + (kGreenOfCr + kOne) * red + kHalf) >> 16));
      planes[2][i] = clipped(y + 2 * blue + (((kBlueOfCb - 2 * kOne) * blue + kHalf) >> 16));
    }
    for (int i = 0; i < Kernels::kPixelsAtOnce; ++i) {
      for (int channel = 0; channel < 3; ++channel) *out++ = planes[channel][i];
    }
  }
}

}  // namespace

const Kernels kPortableKernels{inverse_dct, upsample, to_rgb};

}  // namespace feedline::jpeg
