// Reads one block's part of a progressive scan.
#pragma once

#include "image/jpeg/frame.h"

namespace feedline::jpeg {

class WordTable {
 public:
  void build(const Code& code) {
    code_ = &code;
    Code::Word* out = words_;
    for (const Code::Word word : code) {
      if (word.length <= kBits) out = std::fill_n(out, 1 << (kBits - word.length), word);
    }
    std::fill(out, std::end(words_), Code::Word{});
  }

  Code::Word operator[](uint64_t bits) const {
    const Code::Word word = words_[bits >> (64 - kBits)];
    return __builtin_expect(word.length, 1) ? word : code_->find(bits);
  }

 private:
  static constexpr int kBits = 10;

  const Code* code_;
  Code::Word words_[1 << kBits];
};

// Of a scan of AC coefficients. In a mask, bit n stands for coefficient n. The functions give false for damage.
struct BandReader {
  const uint8_t* data;
  const WordTable& words;
  int first, last, low_bit;
  uint64_t bit = 0;
  uint32_t quiet_blocks = 0;  // that are still to come with no new coefficient

  // The band's first scan.
  bool read(uint64_t& nonzero, Block& block) {
    for (int index = first; !quiet_blocks && index <= last; ++index) {
      const uint64_t bits = peek(data, bit);
      const auto [length, symbol] = words[bits];
      const int zeros = symbol >> 4, size = symbol & 15;
      if (!length) return false;
      bit += length + size;
      if (!size && zeros < 15) {
        start_quiet_blocks(bits << length, zeros);
        break;
      }
      if ((index += zeros) > last || size + low_bit > 14) return false;
      block.at[kZigzag[index]] = static_cast<int16_t>(signed_value(bits << length, size) * (1 << low_bit));
      nonzero |= uint64_t{size > 0} << index;
    }
    quiet_blocks -= quiet_blocks > 0;
    return true;
  }

  // A later scan. A symbol passes some zeros and may make the next one nonzero. Each old coefficient on its way has a
  // bit that corrects it; those are collected, and applied at the end if the block is wanted.
  bool refine(uint64_t& nonzero, Block& block, bool is_wanted) {
    const uint64_t band = (~uint64_t{0} << first) & (~uint64_t{0} >> (63 - last)), old = nonzero & band;
    uint64_t zeros_left = band & ~old, old_left = old, corrections = 0;
    while (!quiet_blocks && (zeros_left | old_left)) {
      const uint64_t bits = peek(data, bit);
      const auto [length, symbol] = words[bits];
      const int zeros = symbol >> 4, size = symbol & 15;
      if (!length || size > 1) return false;
      bit += length + size;
      if (!size && zeros < 15) {
        start_quiet_blocks(bits << length, zeros);
        break;
      }
      if (!(zeros_left = without_lowest(zeros_left, zeros))) return false;
      const uint64_t target = zeros_left & -zeros_left, passed = old_left & (target - 1);
      block.at[kZigzag[__builtin_ctzll(target)]] =
          static_cast<int16_t>(signed_value(bits << length, size) * (1 << low_bit));
      nonzero |= target * size;
      zeros_left ^= target;
      old_left ^= passed;
      collect(corrections, __builtin_popcountll(passed));
    }
    collect(corrections, __builtin_popcountll(old_left));
    quiet_blocks -= quiet_blocks > 0;
    if (is_wanted && corrections) correct(block, old, corrections);
    return true;
  }

 private:
  void start_quiet_blocks(uint64_t bits, int size) {
    quiet_blocks = (1 << size) + (bits >> 1 >> (63 - size));
    bit += size;
  }

  // Most runs are short, and their lengths cannot be foreseen, so the first few are taken without a branch.
  static uint64_t without_lowest(uint64_t mask, int count) {
    for (int i = 0; i < 3; ++i) mask &= mask - (count > i);
    for (; count > 3; --count) mask &= mask - 1;
    return mask;
  }

  void collect(uint64_t& corrections, int count) {
    constexpr int kMost = 56;
    if (__builtin_expect(count > kMost, 0)) append(corrections, kMost), count -= kMost;
    append(corrections, count);
  }

  void append(uint64_t& corrections, int count) {
    corrections = corrections << count | peek(data, bit) >> 1 >> (63 - count);
    bit += count;
  }

  // A set bit moves its coefficient away from zero.
  void correct(Block& block, uint64_t old, uint64_t corrections) const {
    for (corrections <<= 64 - __builtin_popcountll(old); corrections; corrections <<= 1, old &= old - 1) {
      int16_t& value = block.at[kZigzag[__builtin_ctzll(old)]];
      const int step = static_cast<int>(corrections >> 63) << low_bit, sign = value >> 15;
      value = static_cast<int16_t>(value + ((step ^ sign) - sign));
    }
  }
};

}  // namespace feedline::jpeg
