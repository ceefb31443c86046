// The lines and fields of CNTK's text format: `[id] |name values |name values |# comment`.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace feedline::ctf {

struct Stream {
  std::string field;
  int64_t dim = 0;
  bool sparse = false;
};

inline bool is_blank(char c) { return c == ' ' || c == '\t'; }
inline bool is_digit(char c) { return static_cast<unsigned>(c - '0') < 10; }

inline std::string_view trimmed(std::string_view text) {
  while (!text.empty() && is_blank(text.front())) text.remove_prefix(1);
  while (!text.empty() && is_blank(text.back())) text.remove_suffix(1);
  return text;
}

// Takes the first line off `text`, and gives it without its LF or CRLF.
inline std::string_view take_line(std::string_view& text) {
  std::string_view line = text.substr(0, text.find('\n'));
  text.remove_prefix(std::min(line.size() + 1, text.size()));
  if (!line.empty() && line.back() == '\r') line.remove_suffix(1);
  return line;
}

// What stands before the first field.
inline std::string_view head_of(std::string_view line) { return trimmed(line.substr(0, line.find('|'))); }

// Ids have 64 bits, and the upper half of them come out negative.
inline std::optional<int64_t> id_in(std::string_view head) {
  uint64_t id = 0;
  for (const char c : head) {
    if (!is_digit(c) || __builtin_mul_overflow(id, 10, &id) || __builtin_add_overflow(id, c - '0', &id)) return {};
  }
  return head.empty() ? std::nullopt : std::optional(static_cast<int64_t>(id));
}

// Calls `visit(name, values)` for each field that is no comment.
template <typename Visit>
void for_each_field(std::string_view line, Visit visit) {
  for (size_t bar = line.find('|'); bar != line.npos;) {
    const size_t next = line.find('|', bar + 1);
    const std::string_view field = line.substr(bar + 1, next - bar - 1);
    bar = next;
    if (!field.empty() && field.front() == '#') continue;
    size_t name_size = 0;
    while (name_size < field.size() && !is_blank(field[name_size])) ++name_size;
    visit(field.substr(0, name_size), field.substr(name_size));
  }
}

inline size_t stream_named(const std::vector<Stream>& streams, std::string_view name) {
  size_t number = 0;
  while (number < streams.size() && streams[number].field != name) ++number;
  return number;
}

}  // namespace feedline::ctf
