// Copies chosen rows of an array next to each other.
#pragma once

#include <cstddef>
#include <cstdint>

namespace feedline {

void gather(const uint8_t* rows, ptrdiff_t stride, size_t row_bytes, const int64_t* indices, size_t count,
            uint8_t* out);

void gather_runs(const uint8_t* items, size_t item_bytes, const int64_t* starts, const int64_t* counts, size_t runs,
                 uint8_t* out);

}  // namespace feedline
