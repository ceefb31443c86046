// Reads the tokens of one line of JSON. Each function gives false for what is wrong or unusual.
#pragma once

#include <charconv>
#include <cstring>
#include <limits>
#include <string_view>
#include <vector>

#include "records/utf8.h"

#ifdef __SSE2__
#include <emmintrin.h>
#endif

namespace feedline::json {

constexpr int kDeepest = 64;
constexpr size_t kLongestNumber = 100;
constexpr int64_t kLargestExact = int64_t{1} << 53;

using Buffer = std::vector<uint8_t>;

template <typename Value>
bool append(Buffer& out, Value value) {
  out.resize(out.size() + sizeof value);
  std::memcpy(&out[out.size() - sizeof value], &value, sizeof value);
  return true;
}

inline void append_utf8(Buffer& out, uint32_t code) {
  const int more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000);
  out.push_back((more ? 0xFF80 >> more : 0) | code >> 6 * more);
  for (int i = more - 1; i >= 0; --i) out.push_back(0x80 | (code >> 6 * i & 0x3F));
}

#ifdef __SSE2__
// Passes over whole runs of 16 bytes, up to a quote, a backslash, a control code or a byte beyond ASCII.
inline const char* past_plain(const char* at, const char* end) {
  for (; end - at >= 16; at += 16) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(at));
    const __m128i marks = _mm_cmpeq_epi8(bytes, _mm_set1_epi8('"')) | _mm_cmpeq_epi8(bytes, _mm_set1_epi8('\\'));
    const int found = _mm_movemask_epi8(marks | _mm_cmplt_epi8(bytes, _mm_set1_epi8(' ')));
    if (found) return at + __builtin_ctz(found);
  }
  return at;
}
#else
inline bool has_special(const char* at) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  uint64_t word;
  std::memcpy(&word, at, sizeof word);
  return (word | (word - kOnes * ' ') | ((word ^ kOnes * '"') - kOnes) | ((word ^ kOnes * '\\') - kOnes)) &
         kOnes * 0x80;
}

inline const char* past_plain(const char* at, const char* end) {
  while (end - at >= 8 && !has_special(at)) at += 8;
  return at;
}
#endif

class Reader {
 public:
  explicit Reader(std::string_view text) : at_(text.data()), end_(at_ + text.size()) {}

  bool is_over() {
    while (at_ < end_ && (*at_ == ' ' || *at_ == '\n' || *at_ == '\r' || *at_ == '\t')) ++at_;
    return at_ == end_;
  }

  const char* place() const { return at_; }
  char next() { return is_over() ? 0 : *at_; }
  bool take(std::string_view token) { return !is_over() && take_here(token); }

  template <typename ReadItem>
  bool items(std::string_view open, std::string_view close, ReadItem read_item) {
    if (!take(open)) return false;
    if (take(close)) return true;
    do {
      if (!read_item()) return false;
    } while (take(","));
    return take(close);
  }

  bool key(Buffer& name) {
    name.clear();
    return text(name) && take(":");
  }

  bool text(Buffer& out) {
    if (!take("\"")) return false;
    for (const char* run = at_;;) {
      at_ = past_plain(at_, end_);
      while (at_ < end_ && static_cast<int8_t>(*at_) >= ' ' && *at_ != '"' && *at_ != '\\') ++at_;
      if (at_ == end_) return false;
      if (*at_ != '"' && *at_ != '\\') {
        if (!utf8::wide_character(at_, end_)) return false;
        continue;
      }
      out.insert(out.end(), reinterpret_cast<const uint8_t*>(run), reinterpret_cast<const uint8_t*>(at_));
      if (*at_++ == '"') return true;
      if (!unescape(out)) return false;
      run = at_;
    }
  }

  bool integer(Buffer& out) {
    int64_t value;
    return parsed(number(), value) && append(out, value);
  }

  bool real(Buffer& out) {
    if (take("null")) return append(out, std::numeric_limits<double>::quiet_NaN());
    const std::string_view digits = number();
    if (digits.find_first_of(".eE") == digits.npos) {
      int64_t whole;
      return parsed(digits, whole) && -kLargestExact < whole && whole < kLargestExact && append<double>(out, whole);
    }
#ifdef __cpp_lib_to_chars
    double value;
    return parsed(digits, value) && append(out, value);
#else
    return false;
#endif
  }

  bool skip_value(Buffer& scratch, int depth = 0) {
    if (is_over() || depth > kDeepest) return false;
    if (*at_ == '"') return scratch.clear(), text(scratch);
    if (*at_ == '[') return items("[", "]", [&] { return skip_value(scratch, depth + 1); });
    if (*at_ == '{') return items("{", "}", [&] { return key(scratch) && skip_value(scratch, depth + 1); });
    return take("null") || take("true") || take("false") || !number().empty();
  }

  // Empty if there is none.
  std::string_view number() {
    is_over();
    const char* start = at_;
    take_here("-");
    bool whole = take_here("0") || skip_digits();
    if (take_here(".")) whole &= skip_digits();
    if (take_here("e") || take_here("E")) {
      if (!take_here("-")) take_here("+");
      whole &= skip_digits();
    }
    const size_t size = at_ - start;
    return {start, whole && size <= kLongestNumber ? size : 0};
  }

 private:
  template <typename Value>
  static bool parsed(std::string_view digits, Value& value) {
    const auto result = std::from_chars(digits.data(), digits.data() + digits.size(), value);
    return result.ec == std::errc() && result.ptr == digits.data() + digits.size();
  }

  bool take_here(std::string_view token) {
    const bool found = std::string_view(at_, end_ - at_).substr(0, token.size()) == token;
    at_ += found * token.size();
    return found;
  }

  bool skip_digits() {
    const char* start = at_;
    while (at_ < end_ && *at_ >= '0' && *at_ <= '9') ++at_;
    return at_ > start;
  }

  bool code_unit(uint32_t& unit) {
    if (end_ - at_ < 4 || std::from_chars(at_, at_ + 4, unit, 16).ptr != at_ + 4) return false;
    at_ += 4;
    return true;
  }

  bool unescape(Buffer& out) {
    constexpr std::string_view kNames = "\"\\/bfnrt", kMeanings = "\"\\/\b\f\n\r\t";
    if (!take_here("u")) {
      const size_t found = at_ < end_ ? kNames.find(*at_++) : kNames.npos;
      return found != kNames.npos && append(out, kMeanings[found]);
    }
    uint32_t code = 0, low = 0;
    if (!code_unit(code)) return false;
    if (code >> 11 == 0xD800 >> 11) {
      if (code >= 0xDC00 || !take_here("\\u") || !code_unit(low) || low >> 10 != 0xDC00 >> 10) return false;
      code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
    }
    append_utf8(out, code);
    return true;
  }

  const char *at_, *end_;
};

}  // namespace feedline::json
