// A Huffman code as a JPEG file gives it, and the bits that it is read from.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>

namespace feedline::jpeg {

constexpr int kPeekedBits = 57;

// At least kPeekedBits from that one on, first bit highest.
inline uint64_t peek(const uint8_t* data, uint64_t bit) {
  uint64_t word;
  std::memcpy(&word, data + bit / 8, sizeof word);
  return (__BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ ? __builtin_bswap64(word) : word) << bit % 8;
}

// The number in the first `size` bits. One that starts with a zero is negative, and stored inverted.
inline int signed_value(uint64_t bits, int size) {
  const uint64_t negative = (bits >> 63) - 1;
  return static_cast<int>((((bits ^ negative) >> 1 >> (63 - size)) ^ negative) - negative);
}

class Code {
 public:
  static constexpr int kLongest = 16;

  struct Word {
    uint8_t length, symbol;  // a length of 0 stands for bits that are no word
  };

  // `counts[n - 1]` words have n bits. A code that libjpeg would refuse is left empty.
  void assign(const uint8_t* counts, const uint8_t* symbols, bool is_dc) {
    size_ = 0;
    for (uint32_t length = 1, next = 0; length <= kLongest; ++length, next *= 2) {
      const int count = counts[length - 1];
      offsets_[length] = size_ - static_cast<int>(next);
      if ((next += count) >= 1u << length || size_ + count > 256) return clear();
      ends_[length - 1] = static_cast<uint16_t>(next << (kLongest - length));
      for (int i = 0; i < count; ++i, ++size_) words_[size_] = {static_cast<uint8_t>(length), symbols[size_]};
    }
    if (is_dc && std::any_of(begin(), end(), [](Word word) { return word.symbol > 15; })) clear();
  }
  void clear() { size_ = 0; }
  bool empty() const { return !size_; }

  // By length. As numbers, each word follows the one before it without a gap, so a table can be filled in this order.
  const Word* begin() const { return words_; }
  const Word* end() const { return words_ + size_; }

  // The word that the bits start with. Counting takes no branch, which a search would get wrong.
  Word find(uint64_t bits) const {
    const uint16_t start = bits >> (64 - kLongest);
    uint16_t length = 1;
#pragma GCC unroll 1
    for (int i = 0; i < kLongest; ++i) length += start >= ends_[i];
    return length > kLongest ? Word{} : words_[offsets_[length] + static_cast<int>(start >> (kLongest - length))];
  }

 private:
  int size_ = 0;
  Word words_[256];
  uint16_t ends_[kLongest];  // of the words of each length, as 16 bits
  int offsets_[kLongest + 1];
};

}  // namespace feedline::jpeg
