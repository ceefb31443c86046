// The usual lines of JSON as columns. Whatever is unusual or wrong is declined, and left to Python's parser.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace feedline::json {

enum Kind { kText, kInteger, kFloat, kBoolean, kIntegers, kFloats };
constexpr int64_t kMissing = -1;  // as the length of text

struct Column {
  std::string name;
  Kind kind;
  std::vector<uint8_t> values = {};
  std::vector<int64_t> lengths = {};  // one for each row; of text in bytes, of a list in items
};

// Adds a row to each column. After false, the columns are of no use.
bool add_object(std::string_view line, std::vector<Column>& columns, bool other_keys_allowed);

struct Items {
  std::vector<int64_t> starts;
  size_t used = 0;      // up to the comma or the bracket after the last
  bool closed = false;  // it was the bracket
};

// The whole items in `text`, which starts between two items of an array. What is wrong within one shows when parsed.
Items find_items(std::string_view text);

// Of the value that starts at `at`: where the comma or the `closing` bracket after it is, or a place past the text.
size_t value_end(std::string_view text, size_t at, char closing);

}  // namespace feedline::json
