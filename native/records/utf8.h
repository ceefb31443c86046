// UTF-8 to the arrays of code points that Python's strings are, in two steps that need no GIL.
#pragma once

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string_view>

namespace feedline::utf8 {

inline const char* past_ascii(const char* at, const char* end) {
  for (uint64_t words[4]; end - at >= 32; at += 32) {
    std::memcpy(words, at, sizeof words);
    if ((words[0] | words[1] | words[2] | words[3]) & 0x8080808080808080) break;
  }
  while (at < end && static_cast<int8_t>(*at) >= 0) ++at;
  return at;
}

// Reads one character beyond ASCII. Gives 0 for anything else, such as a surrogate or too long a form.
inline uint32_t wide_character(const char*& at, const char* end) {
  static constexpr uint32_t kLeast[] = {0, 0x80, 0x800, 0x10000};
  const uint8_t first = *at++;
  const int more = (first >= 0xC0) + (first >= 0xE0) + (first >= 0xF0);
  if (!more || first > 0xF4 || end - at < more) return 0;
  uint32_t code = first & 0x3F >> more;
  for (int i = 0; i < more; code = code << 6 | (*at++ & 0x3F), ++i) {
    if ((*at & 0xC0) != 0x80) return 0;
  }
  return code >= kLeast[more] && code <= 0x10FFFF && code >> 11 != 0xD800 >> 11 ? code : 0;
}

struct Shape {
  size_t length = 0;
  uint32_t largest = 0;  // 0 for ASCII
};

inline std::optional<Shape> shape_of(std::string_view text) {
  Shape shape{text.size()};
  for (const char *at = text.data(), *end = at + text.size(); at < end;) {
    if (static_cast<int8_t>(*at) >= 0 && (at = past_ascii(at, end)) == end) break;
    const char* start = at;
    const uint32_t code = wide_character(at, end);
    if (!code) return std::nullopt;
    shape.length -= at - start - 1;
    shape.largest = std::max(shape.largest, code);
  }
  return shape;
}

// Writes at most `length`, even if the text has changed since its shape was taken.
template <typename Unit>
void decode(std::string_view text, Unit* out, size_t length) {
  const Unit* full = out + length;
  for (const char *at = text.data(), *end = at + text.size(); at < end && out < full;) {
    if (static_cast<int8_t>(*at) < 0) {
      *out++ = wide_character(at, end);
      continue;
    }
    const char* plain = past_ascii(at, at + std::min(end - at, full - out));
    out = std::copy(reinterpret_cast<const uint8_t*>(at), reinterpret_cast<const uint8_t*>(plain), out);
    at = plain;
  }
}

}  // namespace feedline::utf8
