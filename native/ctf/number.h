// Decimal text to float32, whatever the locale.
#pragma once

#include <cmath>
#include <limits>

#include "ctf/syntax.h"

namespace feedline::ctf {

inline bool is_word(const char* at, const char* end, std::string_view word) {
  if (end - at < static_cast<ptrdiff_t>(word.size())) return false;
  return std::equal(word.begin(), word.end(), at, [](char lower, char c) { return lower == (c | 0x20); });
}

// Exponents, long mantissas, nan and inf. `at` is past the sign.
inline const char* parse_unusual(const char* at, const char* end, float& value) {
  for (const std::string_view word : {"nan", "infinity", "inf"}) {
    if (!is_word(at, end, word)) continue;
    value = word == "nan" ? std::numeric_limits<float>::quiet_NaN() : std::numeric_limits<float>::infinity();
    return at + word.size();
  }
  uint64_t mantissa = 0;
  int64_t exponent = 0;
  bool digits = false, point = false;
  for (; at < end && (is_digit(*at) || (*at == '.' && !point)); ++at) {
    if (*at == '.') {
      point = true;
      continue;
    }
    digits = true;
    const bool fits = mantissa < 1'000'000'000'000'000'000u;
    if (fits) mantissa = mantissa * 10 + (*at - '0');
    exponent += !fits - point;
  }
  if (!digits) return nullptr;
  if (at < end && (*at | 0x20) == 'e') {
    const bool negative = ++at < end && *at == '-';
    at += at < end && (*at == '-' || *at == '+');
    if (at == end || !is_digit(*at)) return nullptr;
    int64_t written = 0;
    for (; at < end && is_digit(*at); ++at) written = std::min<int64_t>(written * 10 + (*at - '0'), INT32_MAX);
    exponent += negative ? -written : written;
  }
  long double power = 1, square = 10;
  for (int64_t left = std::min<int64_t>(std::abs(exponent), 100); left; left /= 2, square *= square) {
    if (left & 1) power *= square;
  }
  value = static_cast<float>(exponent < 0 ? mantissa / power : mantissa * power);
  return at;
}

// Gives the place after the number, or null. The character at `end` must be readable, and no part of a number.
[[gnu::noinline]] inline const char* parse_number(const char* at, const char* end, float& value) {
  static constexpr double kPowers[] = {1,   1e1, 1e2,  1e3,  1e4,  1e5,  1e6,  1e7,
                                       1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15};
  static constexpr float kSigns[] = {1, -1};  // a branch on the sign would be mispredicted half of the time
  const bool negative = *at == '-';
  at += negative | (*at == '+');
  const char* start = at;
  uint64_t mantissa = 0;
  for (; is_digit(*at); ++at) mantissa = mantissa * 10 + (*at - '0');
  ptrdiff_t digits = at - start, decimals = 0;
  if (*at == '.') {
    for (++at; is_digit(*at); ++at, ++decimals) mantissa = mantissa * 10 + (*at - '0');
    digits += decimals;
  }
  if (digits && digits < 16 && (*at | 0x20) != 'e') {
    value = static_cast<float>(static_cast<int64_t>(mantissa) / kPowers[decimals]);  // both are exact doubles
  } else if (!(at = parse_unusual(start, end, value))) {
    return nullptr;
  }
  value *= kSigns[negative];
  return at;
}

}  // namespace feedline::ctf
