// What a JPEG's header says, for the kinds that our own decoders take: 8-bit grey, or YCbCr at 4:4:4, 4:2:2 or 4:2:0.
#pragma once

#include <array>
#include <string_view>

#include "image/jpeg/code.h"
#include "image/pixels.h"

namespace feedline::jpeg {

// The 8x8 coefficients of a block, in the order of `place_of`.
struct alignas(32) Block {
  int16_t at[64];
};

// The inverse DCT multiplies neighbouring numbers and adds each pair, so a block keeps its frequencies in the pairs
// (0, 4), (2, 6), (1, 3) and (5, 7): rows are interleaved by pair, and columns are in that order.
constexpr int kFrequencies[8] = {0, 4, 2, 6, 1, 3, 5, 7};
constexpr int place_of(int row, int column) {
  constexpr int kRank[8] = {0, 4, 2, 5, 1, 6, 3, 7};
  return kRank[row] / 2 * 16 + kRank[column] * 2 + kRank[row] % 2;
}

// The places of the coefficients in the order of the file, which zigzags along the diagonals.
constexpr auto kZigzag = [] {
  std::array<uint8_t, 64> places{};
  for (int diagonal = 0, count = 0; diagonal < 15; ++diagonal) {
    for (int step = 0; step <= diagonal; ++step) {
      const int row = diagonal % 2 ? step : diagonal - step, column = diagonal - row;
      if (row < 8 && column < 8) places[count++] = static_cast<uint8_t>(place_of(row, column));
    }
  }
  return places;
}();

struct Component {
  int id, dc_table, ac_table;  // the tables are those of the first scan
  Block quantization;
};

// An MCU is the blocks that cover one small rectangle: those of luma row by row, and one for each chroma component.
struct Frame {
  static constexpr int kMostBlocks = 6, kTables = 4;

  Size size;
  int components, across, down;  // the last two count luma blocks in an MCU
  Component component[3];
  Code dc[kTables], ac[kTables];
  int64_t restart_interval;  // in MCUs, or 0

  int64_t columns() const { return (size.width + 8 * across - 1) / (8 * across); }
  int64_t rows() const { return (size.height + 8 * down - 1) / (8 * down); }
  int blocks() const { return across * down + components - 1; }
  int component_of(int block) const { return block < across * down ? 0 : block - across * down + 1; }

  // In whole MCUs. A DC coefficient is stored as its difference from that of the component's block before it.
  void undo_dc_differences(Block* block, const Block* end, int16_t (&predictors)[3]) const {
    const int luma_blocks = across * down;
    auto [luma, blue, red] = predictors;
    while (block < end) {
      for (int i = 0; i < luma_blocks; ++i, ++block) block->at[0] = luma += block->at[0];
      if (components == 1) continue;
      block[0].at[0] = blue += block[0].at[0];
      block[1].at[0] = red += block[1].at[0];
      block += 2;
    }
    predictors[0] = luma, predictors[1] = blue, predictors[2] = red;
  }
};

}  // namespace feedline::jpeg
