// The loops over one row of pixels. Every set of kernels gives the same bits.
#pragma once

#include "image/filter.h"
#include "instruction_set.h"

namespace feedline {

// Turns bytes into floats: value * scale + shift, per channel.
struct Normalization {
  std::vector<float> scale, shift;
  std::vector<uint8_t> table;  // the results themselves, [channel][value], each `item_bytes` long
  int item_bytes = 0;
  bool planar = false, is_bfloat16 = false;
  bool reversed = false;  // the planes are in the opposite order: BGR
  bool streamed = false;  // the batch is too large for the cache, so writes may go around it
};

struct Kernels {
  // Blends rows of `source` into the row `output` of the result.
  void (*resample_down)(const View& source, const Filter& filter, int64_t output, uint8_t* out);
  // Reads up to filter.groups * Filter::kGroup pixels past `row`, and may use Buffer::kSlack on both sides.
  void (*resample_across)(const uint8_t* row, int channels, const Filter& filter, uint8_t* out);
  void (*mirror)(const uint8_t* row, int64_t width, int channels, uint8_t* out);
  // `plane` is the distance between channels in a planar `out`, in items.
  void (*normalize)(const uint8_t* row, int64_t width, int channels, const Normalization& how, ptrdiff_t plane,
                    void* out);
  void (*finish)();  // makes streamed writes visible to other threads
};

extern const Kernels kPortableKernels;
const Kernels& kernels_for(InstructionSet set);

}  // namespace feedline
