// What the symbols of a baseline scan mean, in the form of a state machine.
//
// A loop over one block's symbols ends at a place that the CPU cannot foresee, and each lookup waits for the one before
// it. Here the end of a block is only another state, so there is no such branch, and several streams can be stepped in
// turn to fill each other's waits. A state's number is kStatesOfABlock times the block's number within the MCU, plus:
//   0 to 63      the index of the next coefficient
//   64           the block is full
//   65 to 127    damage. The stream stands still, so this need only be looked for now and then
//   128 to 191   the block has ended early
//   192 to 255   the start of a long word has been taken, for the coefficient 0 to 63
#pragma once

#include "image/jpeg/frame.h"

namespace feedline::jpeg {

constexpr int kFull = 64, kDamage = 65, kEndOfBlock = 128, kInLongWord = 192, kStatesOfABlock = 256;
constexpr int kStates = Frame::kMostBlocks * kStatesOfABlock;

// A table is indexed by the next bits. Long words are the last of a code, so they start with ones: one step takes
// those, and the next looks the rest up in a second table, which also has room for the sign of the value. A file whose
// long words are too many for that, as no encoder's are, counts as damaged and is left to libjpeg.
constexpr int kIndexBits = 11, kIndices = 1 << kIndexBits;
constexpr int kLongOnes = Code::kLongest + 1 - kIndexBits, kFirstLongIndex = kIndices - (kIndices >> kLongOnes);

// A step takes `bits`, the last `size` of which are a value, and adds `advance` to the state's number.
struct Step {
  int bits, size, advance;
};

constexpr Step kStartOfLongWord{kLongOnes, 0, kInLongWord};
constexpr Step damage(bool is_dc) { return {0, 0, kDamage - !is_dc}; }

// For the last `length` bits of a symbol's word.
inline Step step_of(int symbol, int length, bool is_dc) {
  const int zeros = is_dc ? 0 : symbol >> 4, size = symbol & 15;
  if (size > (is_dc ? 11 : 10)) return damage(is_dc);
  return {length + size, size, is_dc || size || zeros == 15 ? zeros + 1 : kEndOfBlock};
}

// Calls `fill(first index, count, step)` for each word that fits an index of that width with `spare` bits more, and
// gives the index after the last. With `ones`, it is for the words that start with that many, and for the rest of them.
template <typename Fill>
int for_each_word(const Code& code, bool is_dc, int width, int spare, int ones, Fill fill) {
  int index = (1 << width) - (1 << (width + ones));
  for (const Code::Word word : code) {
    const int length = word.length - ones;
    if (length + spare > width) break;
    if (index >= 0 && length > 0) fill(index, 1 << (width - length), step_of(word.symbol, length, is_dc));
    index += 1 << (width - length);
  }
  return std::max(index, 0);
}

// Keeps the compiler from mixing the steps before and after it, and from holding members in the streams' registers.
inline void keep_order() { asm volatile("" ::: "memory"); }

}  // namespace feedline::jpeg

// For loops over streams, whose variables must be registers and not arrays.
#define UNROLLED _Pragma("GCC unroll 8")
