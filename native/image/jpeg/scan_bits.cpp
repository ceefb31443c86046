#include "image/jpeg/scan_bits.h"

#include <cstring>

namespace feedline::jpeg {
namespace {

constexpr size_t kMostBytes = size_t{1} << 27;  // so that a bit's number leaves a spare bit of 32
constexpr uint8_t kFirstRestart = 0xD0;

}  // namespace

bool ScanBits::read(std::string_view& file) {
  if (file.size() > kMostBytes) return false;
  uint8_t* out = data_ = buffer_.reserve(file.size() + kPadding);
  borders_.assign(1, 0);
  for (size_t at; (at = file.find('\xFF')) != file.npos && at + 1 < file.size(); file.remove_prefix(at + 2)) {
    std::memcpy(out, file.data(), at + 1);
    const uint8_t marker = file[at + 1];
    out += at + !marker;
    if (!marker) continue;
    borders_.push_back(static_cast<uint32_t>(8 * (out - data_)));
    if (marker == kFirstRestart + (borders_.size() - 2) % 8) continue;
    std::memset(out, 0, kPadding);
    file.remove_prefix(at);
    return true;
  }
  return false;
}

}  // namespace feedline::jpeg
