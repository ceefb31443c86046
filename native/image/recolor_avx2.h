// The recolourings of RGB that compilers vectorise badly. Each does whole groups of pixels, and says how many it did.
#pragma once

#include <cstdint>

namespace feedline::avx2 {

int64_t add_up_gray(const uint8_t* pixels, int64_t count, int64_t& sum);
int64_t blend_bytes(const uint8_t* bytes, int64_t count, int from, float factor, uint8_t* out);
int64_t saturate(const uint8_t* pixels, int64_t count, float factor, uint8_t* out);
int64_t turn_hue(const uint8_t* pixels, int64_t count, float turns, uint8_t* out);

}  // namespace feedline::avx2
