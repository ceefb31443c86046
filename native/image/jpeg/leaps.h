// Tables that pass over as many symbols as the next few bits tell, for a walk that needs no values.
#pragma once

#include "image/jpeg/symbols.h"

namespace feedline::jpeg {

struct Leap {
  uint8_t bits, advance;

  static Leap of(Step step) { return {static_cast<uint8_t>(step.bits), static_cast<uint8_t>(step.advance)}; }
};

struct Leaps {
  // Several symbols together advance by this much at most, besides the end of a block. Near a block's last coefficient
  // they might run into the next block, so `single` is used there.
  static constexpr int kLongest = 12;

  Leap first[kIndices], several[kIndices], single[kIndices];  // `first` starts with the DC symbol
  Leap long_dc[kIndices], long_ac[kIndices];

  void build(const Code& dc, const Code& ac) {
    Leap by_width[kIndices];  // the table of n bits starts at 2^n
    for (int width = 1; width < kIndexBits; ++width) fill(by_width + (1 << width), ac, false, width, 0, by_width);
    fill(first, dc, true, kIndexBits, 0, by_width);
    fill(several, ac, false, kIndexBits, 0, by_width);
    fill(single, ac, false, kIndexBits, 0, nullptr);
    fill(long_dc, dc, true, kIndexBits, kLongOnes, nullptr);
    fill(long_ac, ac, false, kIndexBits, kLongOnes, nullptr);
  }

 private:
  // What follows a symbol within the index is looked up in the narrower table of the bits that are left.
  static void fill(Leap* table, const Code& code, bool is_dc, int width, int ones, const Leap* by_width) {
    const int end = for_each_word(code, is_dc, width, 0, ones, [&](int index, int count, Step step) {
      Leap* const out = table + index;
      const int left = width - step.bits;
      if (!by_width || left <= 0 || step.advance >= kLongest) return void(std::fill_n(out, count, Leap::of(step)));
      extend(Leap::of(step), by_width + (1 << left), 1 << left, out);
      for (int done = 1 << left; done < count; done *= 2) std::memcpy(out + done, out, done * sizeof *out);
    });
    std::fill(table + end, table + (1 << width), Leap::of(damage(is_dc)));
    if (width < kIndexBits || ones) return;
    std::fill(table + std::max(end, kFirstLongIndex), table + kIndices, Leap::of(kStartOfLongWord));
  }

  static void extend(Leap own, const Leap* __restrict rest, int count, Leap* __restrict out) {
    for (int i = 0; i < count; ++i) {
      const uint8_t fits = rest[i].advance % kEndOfBlock <= kLongest - own.advance ? 0xFF : 0;
      out[i].bits = own.bits + (rest[i].bits & fits);
      out[i].advance = own.advance + (rest[i].advance & fits);
    }
  }
};

}  // namespace feedline::jpeg
