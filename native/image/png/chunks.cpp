#include "image/png/chunks.h"

#include <libdeflate.h>

namespace feedline::png {
namespace {

using namespace std::string_view_literals;

constexpr size_t kSignatureBytes = 8, kFrameBytes = 12;  // a chunk's length, type and checksum

uint32_t number_at(std::string_view bytes, size_t at) {
  uint32_t number = 0;
  for (const uint8_t byte : bytes.substr(at, 4)) number = number << 8 | byte;
  return number;
}

bool read_header(std::string_view body, Chunks& chunks) {
  constexpr int kSamples[] = {1, 0, 3, 1, 2, 0, 4}, kIndexed = 3;        // by colour type
  if (body.size() != 13 || body.substr(10) != "\0\0\0"sv) return false;  // the last of these is for interlacing
  const uint8_t depth = body[8], type = body[9];
  chunks.size = {number_at(body, 0), number_at(body, 4)};
  chunks.depth = depth, chunks.samples = type < std::size(kSamples) ? kSamples[type] : 0;
  chunks.is_indexed = type == kIndexed;
  const bool is_packed = chunks.samples == 1 && (depth == 1 || depth == 2 || depth == 4);
  const bool is_known = chunks.samples && (is_packed || depth == 8 || (depth == 16 && !chunks.is_indexed));
  return is_known && chunks.size.width && chunks.size.height;
}

void read_text(std::string_view type, std::string_view body, Chunks& chunks) {
  constexpr auto kXmp = "XML:com.adobe.xmp"sv;
  const std::string_view key = body.substr(0, body.find('\0'));
  if (type == "iTXt" && key == kXmp && body.substr(key.size(), 2) == "\0\0"sv) {
    chunks.metadata.xmp = body;
  } else if (key == kXmp || key == "exif" || key == "Raw profile type exif") {
    chunks.has_packed_metadata = true;
  }
}

}  // namespace

std::optional<Chunks> read_chunks(std::string_view file) {
  Chunks chunks;
  file.remove_prefix(kSignatureBytes);
  for (std::string_view before; file.size() >= kFrameBytes;) {
    const size_t length = number_at(file, 0);
    if (length > file.size() - kFrameBytes) return {};
    const std::string_view type = file.substr(4, 4), body = file.substr(8, length);
    // The pixels have a checksum of their own.
    if (type != "IDAT" && libdeflate_crc32(0, type.data(), 4 + length) != number_at(file, 8 + length)) return {};
    if (before.empty() != (type == "IHDR") || type == "acTL" || type == "fcTL" || type == "fdAT") return {};
    if (type == "IHDR" && !read_header(body, chunks)) return {};
    if (type == "PLTE" && (!chunks.palette.empty() || !chunks.data.empty() || length % 3 || length > 3 * 256))
      return {};
    if (type == "IDAT" && !chunks.data.empty() && before != type) return {};
    if (type == "IEND") return chunks;
    if (type == "PLTE") chunks.palette = body;
    if (type == "IDAT") chunks.data.push_back(body);
    if (type == "eXIf") chunks.metadata.exif = body;
    if (type == "tEXt" || type == "zTXt" || type == "iTXt") read_text(type, body, chunks);
    before = type;
    file.remove_prefix(kFrameBytes + length);
  }
  return {};
}

}  // namespace feedline::png
