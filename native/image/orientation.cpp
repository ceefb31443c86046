#include "image/orientation.h"

#include <cstdint>

namespace feedline {
namespace {

using namespace std::string_view_literals;

bool starts_with(std::string_view text, std::string_view start) { return text.substr(0, start.size()) == start; }

int valid_or_upright(uint64_t value) { return value >= 1 && value <= 8 ? static_cast<int>(value) : 1; }

constexpr auto kExifSignature = "Exif\0\0"sv;

std::optional<int> exif_orientation(std::string_view segment) {
  constexpr uint64_t kOrientationTag = 0x0112, kShort = 3, kLong = 4, kEntryBytes = 12;
  while (starts_with(segment, kExifSignature)) segment.remove_prefix(kExifSignature.size());
  const bool little_endian = starts_with(segment, "II");
  if (!little_endian && !starts_with(segment, "MM")) return {};
  const auto number = [&](uint64_t at, int bytes) {
    uint64_t value = 0;
    for (int i = 0; i < bytes && at + bytes <= segment.size(); ++i) {
      value = value << 8 | static_cast<uint8_t>(segment[at + (little_endian ? bytes - 1 - i : i)]);
    }
    return value;
  };
  const uint64_t directory = number(4, 4);
  uint64_t entry = directory + 2;
  for (uint64_t left = number(directory, 2); left && entry + kEntryBytes <= segment.size(); --left) {
    if (number(entry, 2) == kOrientationTag) {
      const uint64_t type = number(entry + 2, 2);
      return valid_or_upright(number(entry + 8, type == kShort ? 2 : type == kLong ? 4 : 0));
    }
    entry += kEntryBytes;
  }
  return {};
}

std::optional<int> xmp_orientation(std::string_view segment) {
  for (const std::string_view opening : {"tiff:Orientation=\""sv, "tiff:Orientation>"sv}) {
    const size_t at = segment.find(opening);
    if (at != segment.npos && at + opening.size() < segment.size()) {
      return valid_or_upright(segment[at + opening.size()] - '0');
    }
  }
  return {};
}

}  // namespace

std::optional<int> orientation_in_exif_segment(std::string_view segment) {
  return starts_with(segment, kExifSignature) ? exif_orientation(segment) : std::nullopt;
}

std::optional<int> orientation_in_xmp_segment(std::string_view segment) {
  return starts_with(segment, "http://ns.adobe.com/xap/1.0/\0"sv) ? xmp_orientation(segment) : std::nullopt;
}

int Metadata::orientation() const { return exif_orientation(exif).value_or(xmp_orientation(xmp).value_or(1)); }

}  // namespace feedline
