// Tables of a frame's common words that are small enough to be kept in vector registers.
//
// The longer a word is, the more ones it starts with, and only a few bits follow the first zero. So a word is looked up
// by its count of leading ones, up to seven, and by the three bits after that zero; two are enough for DC words.
#pragma once

#include "image/jpeg/symbols.h"

namespace feedline::jpeg {

class ShortWords {
 public:
  // An entry has three fields. From the top: the coefficients to pass (signed; -1 ends the block), the size of the
  // value, and the bits of the word and the value together, which are 16 at most.
  static constexpr int kAdvanceShift = 10, kSizeShift = 6, kBitsMask = 63;
  static constexpr uint16_t kMissing = kBitsMask;

  // For 16 inverted bits with that many leading zeros: the shift that leaves the first one and three more. The shift
  // and those bits together are the index.
  static constexpr int shift_for(int zeros) { return 12 - zeros; }

  const uint16_t* table(bool is_chroma, bool is_dc) const { return entries_ + start_of(is_chroma, is_dc); }

  uint16_t entry(uint64_t bits, bool is_chroma, bool is_dc) const {
    const uint32_t inverted = ~bits >> 48;
    return inverted < 0x100 ? kMissing : table(is_chroma, is_dc)[index_of(inverted) >> is_dc];
  }

  // False if the other decoder must judge the code, or if so many words are missing that it is faster.
  bool add(const Code& code, bool is_chroma, bool is_dc) {
    uint16_t* const entries = entries_ + start_of(is_chroma, is_dc);
    std::fill_n(entries, 64 >> is_dc, kMissing);
    uint32_t end = 0, missing = 0;  // both in 16 bits: a word of n bits stands for about one symbol in 2^n
    for (const Code::Word word : code) {
      const uint32_t width = 0x10000 >> word.length, inverted = 0x10000 - (end += width);
      const int ones = __builtin_clz(inverted << 16), spare = 3 - is_dc - (word.length - ones - 1);
      const Step step = step_of(word.symbol, word.length, is_dc);
      // The other decoder takes such a word for damage, and every instruction set must have the same outcome.
      if (word.length >= kIndexBits && ones < kLongOnes) return false;
      if (ones > 7 || spare < 0 || !step.bits || step.bits > 16) {
        missing += width;
        continue;
      }
      const unsigned advance = step.advance == kEndOfBlock ? -1 : step.advance;
      const uint16_t entry = advance << kAdvanceShift | step.size << kSizeShift | step.bits;
      std::fill_n(entries + (index_of(inverted) >> is_dc), 1 << spare, entry);
    }
    return !code.empty() && missing < 0x10000 / (is_dc ? 4 : 16);
  }

 private:
  static int start_of(bool is_chroma, bool is_dc) { return 128 * is_dc + (64 * is_chroma >> is_dc); }
  static uint32_t index_of(uint32_t inverted) {
    const int shift = shift_for(__builtin_clz(inverted) - 16);
    return ((inverted >> shift) + 8 * shift) % 64;
  }

  alignas(64) uint16_t entries_[2 * 64 + 2 * 32];
};

}  // namespace feedline::jpeg
