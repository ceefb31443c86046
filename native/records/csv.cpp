#include "records/csv.h"

#include <algorithm>
#include <cstring>

namespace feedline::csv {
namespace {

bool ends_cell(char c, char delimiter) { return c == delimiter || c == '\n' || c == '\r'; }

// Eight bytes at a time: subtracting one from each byte borrows only at a zero, and may be wrong only above the first.
size_t end_of_cell(std::string_view text, size_t at, char delimiter) {
  constexpr uint64_t kOnes = 0x0101010101010101;
  for (uint64_t word; __BYTE_ORDER__ == __ORDER_LITTLE_ENDIAN__ && at + sizeof word <= text.size(); at += sizeof word) {
    std::memcpy(&word, &text[at], sizeof word);
    const auto places_of = [&](uint8_t byte) { return ((word ^ kOnes * byte) - kOnes) & ~(word ^ kOnes * byte); };
    const uint64_t found = (places_of(delimiter) | places_of('\n') | places_of('\r')) & kOnes * 0x80;
    if (found) return at + __builtin_ctzll(found) / 8;
  }
  while (at < text.size() && !ends_cell(text[at], delimiter)) ++at;
  return at;
}

// Where the quote opens, if the cell at `at` is spaces and then one quoted text that stays within its line.
std::optional<size_t> quote_after_spaces(std::string_view text, size_t at, char delimiter) {
  const size_t open = at = text.find_first_not_of(' ', at);
  if (open == text.npos || text[open] != '"') return {};
  while (at < text.size() && text[at] == '"') {
    at = text.find_first_of("\"\r\n", at + 1);
    if (at == text.npos || text[at++] != '"') return {};
  }
  at = text.find_first_not_of(' ', at);
  return at == text.npos || ends_cell(text[at], delimiter) ? std::optional(open) : std::nullopt;
}

}  // namespace

std::optional<Row> first_row(std::string_view text, char delimiter, int quotes, bool last,
                             std::vector<std::string_view>* cells) {
  Row row;
  size_t& at = row.size;
  bool quoted = false;
  int64_t problem = 0;
  for (;; ++at, ++row.cells) {
    if (quotes == kTrusted && at < text.size() && text[at] == ' ' && delimiter != ' ') {
      if (const auto open = quote_after_spaces(text, at, delimiter)) at = *open, row.spaced_quotes = true;
    }
    const size_t start = at;
    bool empty = true;
    // A doubled quote closes the cell and opens it again.
    while (quotes != kPlainText && at < text.size() && text[at] == '"') {
      const size_t close = text.find('"', at + 1);
      if (close == text.npos) return {};
      quoted = true;
      empty &= close == at + 1 && text.substr(close + 1, 1) != "\"";
      at = close + 1;
    }
    const std::string_view inside = text.substr(start, at - start);
    if (quotes == kDoubted && inside.find('\t') != inside.npos && inside.find('\n') != inside.npos)
      problem = kSuspectQuotes;
    for (; at < text.size() && !ends_cell(text[at], delimiter); ++at) {
      if (!empty && inside.empty()) {  // nothing more can be learnt from this cell
        at = end_of_cell(text, at, delimiter);
        break;
      }
      empty &= text[at] == ' ' || text[at] == '\t';
      if (!inside.empty() && text[at] != ' ') problem = kTextAfterQuote;
    }
    if (!empty) row.filled = row.cells;
    if (cells) cells->push_back(text.substr(start, at - start));
    if (at == text.size() && !last) return {};
    if (at == text.size() || text[at] != delimiter) break;
  }
  const std::string_view end = text.substr(at, 2);
  if (end == "\r" && !last) return {};
  row.next = at + (end == "\r\n" ? 2 : std::min<size_t>(end.size(), 1));
  if (quoted && row.cells == 1) row.filled = 1;
  if (problem) row.cells = problem;
  return row;
}

bool append_row(std::string_view text, const Row& row, char delimiter, int quotes, int64_t named, int64_t width,
                std::vector<uint8_t>& out) {
  if (!row.fits(named, width)) return false;
  const auto append = [&](std::string_view part) { out.insert(out.end(), part.begin(), part.end()); };
  out.push_back('\n');  // before the row, so that the parser takes no row's start for a byte order mark
  if (row.cells == width && !row.spaced_quotes) return append(text.substr(0, row.size)), true;
  std::vector<std::string_view> cells;
  first_row(text, delimiter, quotes, true, &cells);
  cells.resize(width);
  for (int64_t i = 0; i < width; ++i) {
    if (i) out.push_back(delimiter);
    append(cells[i]);
  }
  return true;
}

}  // namespace feedline::csv
