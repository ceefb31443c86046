// Finds a picture's orientation, 1 to 8, in its metadata.
#pragma once

#include <optional>
#include <string_view>

namespace feedline {

// All give nothing where there is no such tag, and 1 where the tag holds nonsense.
std::optional<int> orientation_in_exif_segment(std::string_view segment);  // the body of a JPEG's APP1
std::optional<int> orientation_in_xmp_segment(std::string_view segment);

// The chunks of a PNG or WebP file; either may be empty.
struct Metadata {
  std::string_view exif, xmp;
  int orientation() const;
};

}  // namespace feedline
