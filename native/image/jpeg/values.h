// Tables that turn the next bits of a baseline scan into one coefficient.
#pragma once

#include "image/jpeg/frame.h"
#include "image/jpeg/symbols.h"

namespace feedline::jpeg {

// The first `bits` bits hold the word and the value. The index includes the value's sign, so the value is those bits as
// a number, plus `bias`, which takes the word away and makes it negative if it must be.
struct ValueEntry {
  uint8_t bits, advance;
  int16_t bias;

  // Rotates `next`, which both moves on and brings the symbol to where a mask can take it.
  int16_t take(uint64_t& next) const {
    const uint64_t count = bits;
    next = next << (count & 63) | next >> (-count & 63);
    return static_cast<int16_t>((next & ~(~uint64_t{0} << count)) + bias);
  }
};

struct ValueTable {
  ValueEntry entries[kIndices], long_entries[kIndices];

  void build(const Code& code, bool is_dc) {
    const int end = fill(entries, code, is_dc, 0);
    std::fill(entries + std::max(end, kFirstLongIndex), std::end(entries), entry_of(kStartOfLongWord, kIndices - 1));
    fill(long_entries, code, is_dc, kLongOnes);
  }

  // Outside the state machine. For the DC code, `advances` gets more than its lowest bit only for damage.
  int16_t value(uint64_t bits, uint32_t& advances) const {
    const ValueEntry* entry = &entries[bits >> (64 - kIndexBits)];
    if (__builtin_expect(entry->advance == kInLongWord, 0))
      entry = &long_entries[(bits <<= kLongOnes) >> (64 - kIndexBits)];
    advances |= entry->advance;
    return entry->take(bits);
  }

 private:
  static ValueEntry entry_of(Step step, int index) {
    const int length = step.bits - step.size, word = index >> (kIndexBits - length);
    const bool is_negative = step.size && !(index >> (kIndexBits - length - 1) & 1);
    const int bias = -(word << step.size) - is_negative * ((1 << step.size) - 1);
    return {static_cast<uint8_t>(step.bits), static_cast<uint8_t>(step.advance), static_cast<int16_t>(bias)};
  }

  static int fill(ValueEntry* table, const Code& code, bool is_dc, int ones) {
    const int end = for_each_word(code, is_dc, kIndexBits, 1, ones, [&](int first, int count, Step step) {
      for (const int index : {first, first + count / 2}) std::fill_n(table + index, count / 2, entry_of(step, index));
    });
    std::fill(table + end, table + kIndices, entry_of(damage(is_dc), 0));
    return end;
  }
};

// Those of each component. Components with the same codes share them, which leaves more of the cache to the rest.
class Values {
 public:
  bool build(const Frame& frame) {
    for (int i = 0; i < frame.components; ++i) {
      const Component& own = frame.component[i];
      const auto has_same_codes = [&](const Component& other) {
        return other.dc_table == own.dc_table && other.ac_table == own.ac_table;
      };
      owners_[i] = std::find_if(frame.component, &own, has_same_codes) - frame.component;
      if (owners_[i] != i) continue;
      if (frame.dc[own.dc_table].empty() || frame.ac[own.ac_table].empty()) return false;
      dc_[i].build(frame.dc[own.dc_table], true);
      ac_[i].build(frame.ac[own.ac_table], false);
    }
    return true;
  }

  int owner(int component) const { return owners_[component]; }  // the first component with the same codes
  const ValueTable& dc(int component) const { return dc_[owners_[component]]; }
  const ValueTable& ac(int component) const { return ac_[owners_[component]]; }

 private:
  int owners_[3];
  ValueTable dc_[3], ac_[3];
};

}  // namespace feedline::jpeg
