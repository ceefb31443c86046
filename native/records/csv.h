// Finds the rows of delimited text, by the rules of the parser that then reads them: a quote counts at a cell's start.
#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace feedline::csv {

// Doubted ones may be plain text, as in most files with tabs: a cell that spans a tab and a line is then suspect.
enum Quotes { kPlainText, kTrusted, kDoubted };
constexpr int64_t kTextAfterQuote = -1, kSuspectQuotes = -2;  // in place of a number of cells

struct Row {
  size_t size = 0, next = 0;  // without the end of the line, and with it
  int64_t cells = 1;
  int64_t filled = 0;          // the cells up to the last that has more than spaces or empty quotes; 0 in a blank row
  bool spaced_quotes = false;  // as in `a, "b"`

  // Whether it can have `width` cells without dropping a value, or making up one of the first `named`.
  bool fits(int64_t named, int64_t width) const { return cells >= named && filled <= width; }
};

// The row that `text` starts with; nothing if more text is needed to tell, or if a quote is never closed.
std::optional<Row> first_row(std::string_view text, char delimiter, int quotes, bool last,
                             std::vector<std::string_view>* cells = nullptr);

// Writes that row as the parser needs it: with `width` cells, and no space before a quote. False if it does not fit.
bool append_row(std::string_view text, const Row& row, char delimiter, int quotes, int64_t named, int64_t width,
                std::vector<uint8_t>& out);

}  // namespace feedline::csv
