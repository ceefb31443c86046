#include "permute.h"

#include <numeric>
#include <utility>

#include "random.h"

namespace feedline {

void fisher_yates(uint64_t key, int32_t* order, int64_t size) {
  std::iota(order, order + size, 0);
  Random random(key);
  for (int64_t last = size - 1; last > 0; --last) std::swap(order[last], order[random.below(last + 1)]);
}

// A Feistel network over the next power of two, applied again until the result is in range.
int64_t keyed_bijection(uint64_t key, int64_t size, int64_t position) {
  constexpr int kDoubleRounds = 4;
  const int bits = size <= 4 ? 2 : 64 - __builtin_clzll(size - 1);
  const int low_bits = bits / 2;
  const uint64_t low_mask = (uint64_t{1} << low_bits) - 1, high_mask = (uint64_t{1} << (bits - low_bits)) - 1;
  uint64_t value = position;
  do {
    uint64_t low = value & low_mask, high = value >> low_bits;
    Random round_keys(key);
    for (int round = 0; round < kDoubleRounds; ++round) {
      high ^= mix(round_keys.bits() + low) & high_mask;
      low ^= mix(round_keys.bits() + high) & low_mask;
    }
    value = high << low_bits | low;
  } while (value >= static_cast<uint64_t>(size));
  return static_cast<int64_t>(value);
}

}  // namespace feedline
