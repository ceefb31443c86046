// Seeded permutations of 0..size-1.
#pragma once

#include <cstdint>

namespace feedline {

void fisher_yates(uint64_t key, int32_t* order, int64_t size);

// Where `position` goes in a permutation that is never stored.
int64_t keyed_bijection(uint64_t key, int64_t size, int64_t position);

}  // namespace feedline
