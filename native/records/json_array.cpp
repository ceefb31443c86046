#include "records/json.h"

namespace feedline::json {

size_t value_end(std::string_view text, size_t at, char closing) {
  for (size_t depth = 0; at < text.size(); ++at) {
    const char c = text[at];
    if (c == '"') {
      for (++at; at < text.size() && text[at] != '"'; ++at) at += text[at] == '\\';
    } else if (c == '{' || c == '[') {
      ++depth;
    } else if (!depth && (c == ',' || c == closing)) {
      break;
    } else if (depth && (c == '}' || c == ']')) {
      --depth;
    }
  }
  return at;
}

Items find_items(std::string_view text) {
  Items items;
  for (size_t at = 0; (at = text.find_first_not_of(" \t\r\n", at)) != text.npos;) {
    const size_t start = at;
    if ((at = value_end(text, at, ']')) >= text.size()) break;
    items.closed = text[at] == ']';
    if (at > start || !items.closed) items.starts.push_back(start);
    items.used = ++at;
    if (items.closed) break;
  }
  return items;
}

}  // namespace feedline::json
