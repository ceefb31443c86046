// The size of a JPEG, PNG or WebP picture, from its header alone.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace feedline::coco {

// Zero for another format, and for a header that is damaged, cut off or unusual.
struct PictureSize {
  int64_t height = 0, width = 0;
};

// `upright` asks for the size after the turn that the picture's metadata calls for.
PictureSize size_in_bytes(std::string_view bytes, bool upright);
PictureSize size_in_file(const std::string& path, bool upright);

}  // namespace feedline::coco
