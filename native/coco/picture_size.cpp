#include "coco/picture_size.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <optional>

#include "image/orientation.h"

namespace feedline::coco {
namespace {

constexpr size_t kReadAhead = 4096;

int64_t big_endian(std::string_view bytes) {
  int64_t value = 0;
  for (const uint8_t byte : bytes) value = value << 8 | byte;
  return value;
}

int64_t little_endian(std::string_view bytes) { return big_endian(std::string(bytes.rbegin(), bytes.rend())); }

// In all of these, `read(start, count)` gives exactly those bytes, or none. They are valid until its next call.
template <typename Read>
PictureSize jpeg_size(Read read, bool upright) {
  constexpr int kApp1 = 0xE1, kStartOfScan = 0xDA;
  PictureSize size;
  std::optional<int> orientation;
  for (size_t at = 2;;) {
    const std::string_view head = read(at, 4);
    if (head.empty() || head[0] != '\xFF') return {};
    const int marker = static_cast<uint8_t>(head[1]);
    const int64_t length = big_endian(head.substr(2));
    if (marker == kStartOfScan) return orientation.value_or(1) >= 5 ? PictureSize{size.width, size.height} : size;
    if (marker < 0xC0 || marker == 0xFF || length < 2) return {};
    if (marker <= 0xC2) {
      const std::string_view sides = read(at + 5, 4);
      if (sides.empty()) return {};
      size = {big_endian(sides.substr(0, 2)), big_endian(sides.substr(2))};
      if (!upright) return size;
    } else if (marker == kApp1 && upright && !orientation) {
      const std::string_view segment = read(at + 4, length - 2);
      if (orientation_in_xmp_segment(segment)) return {};
      orientation = orientation_in_exif_segment(segment);
    }
    at += 2 + length;
  }
}

template <typename Read>
PictureSize png_size(Read read, bool upright) {
  const std::string_view header = read(12, 12);
  if (header.substr(0, 4) != "IHDR") return {};
  const PictureSize size{big_endian(header.substr(8)), big_endian(header.substr(4, 4))};
  for (size_t at = 8; upright;) {  // an orientation may come after the pixels
    const std::string_view head = read(at, 8);
    if (head.empty()) return {};
    const std::string_view kind = head.substr(4);
    const int64_t length = big_endian(head.substr(0, 4));
    if (kind == "IEND") break;
    if (kind == "eXIf" || !big_endian(kind)) return {};
    if (kind == "tEXt" || kind == "zTXt" || kind == "iTXt") {
      const std::string_view keyword = read(at + 8, 4);
      if (keyword == "XML:" || keyword == "Raw " || keyword == "exif") return {};
    }
    at += 12 + length;
  }
  return size;
}

template <typename Read>
PictureSize webp_size(Read read, bool upright) {
  constexpr int kHasExifOrXmp = 0x0C, kSide = 0x3FFF;
  const std::string_view chunk = read(12, 18), kind = chunk.substr(0, 4);
  const auto number = [&](size_t at, size_t bytes) { return little_endian(chunk.substr(at, bytes)); };
  if (kind == "VP8 ") return {number(16, 2) & kSide, number(14, 2) & kSide};
  if (kind == "VP8L") return {(number(9, 4) >> 14 & kSide) + 1, (number(9, 4) & kSide) + 1};
  if (kind == "VP8X" && !(upright && chunk[8] & kHasExifOrXmp)) return {number(15, 3) + 1, number(12, 3) + 1};
  return {};
}

template <typename Read>
PictureSize size_by(Read read, bool upright) {
  const std::string_view start = read(0, 12);
  if (start.empty()) return {};
  PictureSize size;
  if (start.substr(0, 3) == "\xFF\xD8\xFF") {
    size = jpeg_size(read, upright);
  } else if (start.substr(0, 8) == "\x89PNG\r\n\x1A\n") {
    size = png_size(read, upright);
  } else if (start.substr(0, 4) == "RIFF" && start.substr(8) == "WEBP") {
    size = webp_size(read, upright);
  }
  return size.height && size.width ? size : PictureSize{};
}

std::string_view part_of(std::string_view bytes, size_t start, size_t count) {
  return start <= bytes.size() && count <= bytes.size() - start ? bytes.substr(start, count) : std::string_view();
}

}  // namespace

PictureSize size_in_bytes(std::string_view bytes, bool upright) {
  return size_by([&](size_t start, size_t count) { return part_of(bytes, start, count); }, upright);
}

PictureSize size_in_file(const std::string& path, bool upright) {
  const int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);  // a pipe must not make it wait
  if (descriptor < 0) return {};
  std::string held;
  size_t held_from = 0;
  const auto read = [&](size_t start, size_t count) {
    if (start < held_from || start + count > held_from + held.size()) {
      held.resize(std::max(count, kReadAhead));
      held.resize(std::max<ssize_t>(pread(descriptor, held.data(), held.size(), start), 0));
      held_from = start;
    }
    return part_of(held, start - held_from, count);
  };
  const PictureSize size = size_by(read, upright);
  close(descriptor);
  return size;
}

}  // namespace feedline::coco
