// Random erasing, of bytes or of normalised floats.
#pragma once

#include "image/step.h"
#include "instruction_set.h"

namespace feedline {

struct Raster {
  uint8_t* data;
  Size size;
  int channels;
  int item_bytes;  // 1 for uint8, 2 for float16 and 4 for float32
  bool planar;
  bool is_bfloat16 = false;  // in place of float16
};

void erase(const RandomErasing& step, uint64_t key, const Raster& picture, InstructionSet set);

}  // namespace feedline
