// Finds a picture's orientation, 1 to 8, in the body of a JPEG APP1 segment.
#pragma once

#include <optional>
#include <string_view>

namespace feedline {

// Both give nothing where the segment has no such tag, and 1 where the tag holds nonsense.
std::optional<int> exif_orientation(std::string_view segment);
std::optional<int> xmp_orientation(std::string_view segment);

}  // namespace feedline
