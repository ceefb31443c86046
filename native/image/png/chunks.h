// The chunks of a PNG file.
#pragma once

#include <vector>

#include "image/orientation.h"
#include "image/pixels.h"

namespace feedline::png {

struct Chunks {
  Size size;
  int depth = 0, samples = 0;  // the bits of a sample; those of a pixel, alpha included
  bool is_indexed = false;
  std::string_view palette;
  std::vector<std::string_view> data;
  Metadata metadata;
  bool has_packed_metadata = false;  // which may hold an orientation, in a form that is not read here

  int64_t bytes_of(int64_t pixels) const { return (pixels * depth * samples + 7) / 8; }
};

// None for an irregular, interlaced or animated file.
std::optional<Chunks> read_chunks(std::string_view file);

}  // namespace feedline::png
